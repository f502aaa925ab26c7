import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** Nexmark's queries 3, 5, 8 and 11. Each result row goes into a count and a checksum. */
final class Nexmark {
    private static final Duration SIZE = Duration.ofSeconds(10), SLIDE = Duration.ofSeconds(2);
    /** Odd while all times are even, so no result depends on whether sessions that just touch merge. */
    private static final Duration GAP = Duration.ofMillis(10_001);
    private static final LongAdder rows = new LongAdder(), checksum = new LongAdder();

    static void run(Peer peer) throws Exception {
        String query = peer.choice("query", "3", "5", "8", "11");
        int events = peer.number("events", 20_000_000, Auctions.ROUND);
        int warmEvents = peer.number("warm-events", events / 2, 0);
        int parallelism = peer.number("parallelism", 2, 1);
        int interval = peer.number("interval-ms", 1000, 10);
        peer.noMoreOptions();

        try (Cluster cluster = new Cluster(peer, "hashmap", parallelism, interval)) {
            cluster.finish(cluster.submit(build(cluster, query, new Auctions(warmEvents, parallelism))));
            rows.reset();
            checksum.reset();
            System.gc();
            StreamExecutionEnvironment env = build(cluster, query, new Auctions(events, parallelism));
            long start = System.nanoTime();
            cluster.finish(cluster.submit(env));
            double seconds = Peer.millisSince(start) / 1e3;
            peer.put("job_s", seconds);
            peer.put("events_per_s", Math.round(events / seconds));
        }
        Peer.check(rows.sum() > 0, "the query gave no rows");
        peer.put("rows", rows.sum());
        peer.put("checksum", checksum.sum() >>> 12); // Few enough bits for any JSON reader.
        peer.putProcessFigures();
    }

    private static StreamExecutionEnvironment build(Cluster cluster, String query, Auctions source) {
        StreamExecutionEnvironment env = cluster.environment();
        DataStream<Auctions.Event> events =
                env.fromSource(source, WatermarkStrategy.noWatermarks(), "events", Types.POJO(Auctions.Event.class));
        DataStream<Long> digests = switch (query) {
            case "3" -> localItems(events);
            case "5" -> hotItems(events);
            case "8" -> newSellers(events);
            default -> sessions(events);
        };
        digests.map(digest -> {
            rows.increment();
            checksum.add(digest);
            return digest;
        }, Types.LONG).sinkTo(new DiscardingSink<>());
        return env;
    }

    private static long digest(long... fields) {
        long digest = 0;
        for (long field : fields) digest = Generator.mix(digest ^ field);
        return digest;
    }

    /** Query 3: the auctions of category 10 whose sellers live in California, Idaho or Oregon. */
    private static DataStream<Long> localItems(DataStream<Auctions.Event> events) {
        DataStream<Records.Person> people = events.flatMap((Auctions.Event event, Collector<Records.Person> out) -> {
            if (event.kind == Auctions.PERSON && (event.state.equals("CA") || event.state.equals("ID") || event.state.equals("OR"))) {
                out.collect(new Records.Person(event.id, event.name, event.city, event.state));
            }
        }, Records.PERSON);
        DataStream<Records.Pair> auctions = events.flatMap((Auctions.Event event, Collector<Records.Pair> out) -> {
            if (event.kind == Auctions.AUCTION && event.category == 10) out.collect(new Records.Pair(event.person, event.id));
        }, Records.PAIR);
        return people.connect(auctions).keyBy(Records.Person::id, auction -> auction.first, Types.LONG).process(new Join(), Types.LONG);
    }

    private static final class Join extends KeyedCoProcessFunction<Long, Records.Person, Records.Pair, Long> {
        private transient ValueState<Records.Person> seller;
        private transient ListState<Long> waiting;

        @Override
        public void open(OpenContext context) {
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", Records.PERSON));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
        }

        @Override
        public void processElement1(Records.Person person, Context context, Collector<Long> out) throws Exception {
            seller.update(person);
            for (long auction : waiting.get()) out.collect(row(person, auction));
            waiting.clear();
        }

        @Override
        public void processElement2(Records.Pair auction, Context context, Collector<Long> out) throws Exception {
            Records.Person person = seller.value();
            if (person == null) waiting.add(auction.second);
            else out.collect(row(person, auction.second));
        }

        private static long row(Records.Person person, long auction) {
            return digest(person.name().hashCode(), person.city().hashCode(), person.state().hashCode(), auction);
        }
    }

    /** (auction or bidder, 1) for each bid. */
    private static DataStream<Records.Pair> bids(DataStream<Auctions.Event> events, boolean byBidder) {
        return events.flatMap((Auctions.Event event, Collector<Records.Pair> out) -> {
            if (event.kind == Auctions.BID) out.collect(new Records.Pair(byBidder ? event.person : event.id, 1));
        }, Records.PAIR);
    }

    /** A new object, since overlapping windows share their first record. */
    private static final ReduceFunction<Records.Pair> ADD = (a, b) -> new Records.Pair(a.first, a.second + b.second);

    /**
     * Query 5: the auctions with the most bids in the last ten seconds, every two seconds. Bids are
     * first counted in panes, as Flink's SQL does; its sliding windows would take each bid five times.
     */
    private static DataStream<Long> hotItems(DataStream<Auctions.Event> events) {
        return bids(events, false)
                .keyBy(bid -> bid.first, Types.LONG).window(TumblingEventTimeWindows.of(SLIDE)).reduce(ADD)
                .keyBy(pane -> pane.first, Types.LONG).window(SlidingEventTimeWindows.of(SIZE, SLIDE)).reduce(ADD)
                .windowAll(TumblingEventTimeWindows.of(SLIDE))
                .apply((TimeWindow window, Iterable<Records.Pair> counts, Collector<Long> out) -> {
                    List<Records.Pair> hottest = new ArrayList<>();
                    for (Records.Pair count : counts) {
                        long most = hottest.isEmpty() ? 0 : hottest.get(0).second;
                        if (count.second > most) hottest.clear();
                        if (count.second >= most) hottest.add(count);
                    }
                    for (Records.Pair count : hottest) out.collect(digest(window.getEnd(), count.first, count.second));
                }, Types.LONG);
    }

    /**
     * Query 8: the people who opened an auction in the ten-second window in which they joined. Both
     * kinds of event become one record that is reduced, which is cheaper than Flink's window join.
     */
    private static DataStream<Long> newSellers(DataStream<Auctions.Event> events) {
        // A Person whose name is empty until the person is seen, and whose state is until an auction is.
        WindowFunction<Records.Person, Long, Long, TimeWindow> both = (id, window, seen, out) -> {
            Records.Person person = seen.iterator().next();
            if (!person.name().isEmpty() && !person.state().isEmpty()) out.collect(digest(id, person.name().hashCode(), window.getStart()));
        };
        return events.flatMap((Auctions.Event event, Collector<Records.Person> out) -> {
                    if (event.kind == Auctions.PERSON) out.collect(new Records.Person(event.id, event.name, "", ""));
                    if (event.kind == Auctions.AUCTION) out.collect(new Records.Person(event.person, "", "", "+"));
                }, Records.PERSON)
                .keyBy(Records.Person::id, Types.LONG)
                .window(TumblingEventTimeWindows.of(SIZE))
                .reduce((a, b) -> new Records.Person(a.id(), a.name().isEmpty() ? b.name() : a.name(), "", a.state().isEmpty() ? b.state() : a.state()),
                        both, Types.LONG);
    }

    /** Query 11: how many bids each bidder made in each session. */
    private static DataStream<Long> sessions(DataStream<Auctions.Event> events) {
        WindowFunction<Records.Pair, Long, Long, TimeWindow> row = (bidder, window, count, out) ->
                out.collect(digest(bidder, count.iterator().next().second, window.getStart(), window.getEnd()));
        return bids(events, true).keyBy(bid -> bid.first, Types.LONG).window(EventTimeSessionWindows.withGap(GAP)).reduce(ADD, row, Types.LONG);
    }
}
