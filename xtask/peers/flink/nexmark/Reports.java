import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The DataStream queries that keep a table up to date. A key of two numbers is packed into one. */
final class Reports {
    private static final long DAY_MS = 86_400_000;

    private abstract static class WithValue<K, V> extends KeyedProcessFunction<K, Event, Records.Pair> {
        private final TypeInformation<V> type;
        transient ValueState<V> state;

        WithValue(TypeInformation<V> type) {
            this.type = type;
        }

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("value", type));
        }
    }

    /** Of two bids at one price, the earlier wins. */
    static boolean beats(Event.Bid bid, Event.Bid other) {
        return bid.price() > other.price() || bid.price() == other.price() && bid.time() < other.time();
    }

    /** Adds the columns of a bid that follow its auction. */
    static Row details(Row row, Event.Bid bid) {
        return row.number(bid.bidder()).number(bid.price()).text(bid.channel()).text(bid.url()).number(bid.time()).text(bid.extra());
    }

    private static int band(long price) {
        return price < 10_000 ? 1 : price < 1_000_000 ? 2 : 3;
    }

    /** Query 15. */
    static DataStream<Records.Pair> days(DataStream<Event> events) {
        return StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid it) out.collect(new Event.Bid(it.key(), it.bidder(), it.price(), Text.NONE, Text.NONE, it.time(), Text.NONE));
        }).keyBy(bid -> ((Event.Bid) bid).time() / DAY_MS, Types.LONG).process(new Bidding<>(false), Records.PAIR);
    }

    /** Query 16. */
    static DataStream<Records.Pair> channels(DataStream<Event> events) {
        return StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid it) out.collect(new Event.Bid(it.key(), it.bidder(), it.price(), it.channel(), Text.NONE, it.time(), Text.NONE));
        }).keyBy(bid -> new Event.ChannelDay(((Event.Bid) bid).channel(), ((Event.Bid) bid).time() / DAY_MS), Event.TYPE)
                .process(new Bidding<>(true), Records.PAIR);
    }

    /** Counts bids, bidders and auctions, in all and in each band of prices. The last number is the latest minute. */
    private static final class Bidding<K> extends WithValue<K, long[]> {
        private final boolean byChannel;
        /** For each id, a bit for each band in which it has been seen. */
        private transient MapState<Long, Byte> bidders, auctions;

        Bidding(boolean byChannel) {
            super(Windows.LONGS);
            this.byChannel = byChannel;
        }

        @Override
        public void open(OpenContext context) {
            super.open(context);
            bidders = getRuntimeContext().getMapState(new MapStateDescriptor<>("bidders", Types.LONG, Types.BYTE));
            auctions = getRuntimeContext().getMapState(new MapStateDescriptor<>("auctions", Types.LONG, Types.BYTE));
        }

        @Override
        public void processElement(Event event, Context context, Collector<Records.Pair> out) throws Exception {
            Event.Bid bid = (Event.Bid) event;
            long[] counts = state.value();
            if (counts == null) counts = new long[13];
            int band = band(bid.price());
            counts[0]++;
            counts[band]++;
            note(bidders, bid.bidder(), band, counts, 4);
            note(auctions, bid.key(), band, counts, 8);
            counts[12] = Math.max(counts[12], bid.time() % DAY_MS / 60_000);
            state.update(counts);
            Row row = new Row();
            if (byChannel) row.text(bid.channel());
            row.number(bid.time() / DAY_MS).keyed();
            if (byChannel) row.number(counts[12]);
            for (int i = 0; i < 12; i++) row.number(counts[i]);
            out.collect(row.done());
        }

        private static void note(MapState<Long, Byte> seen, Long id, int band, long[] counts, int first) throws Exception {
            Byte known = seen.get(id);
            int bands = known == null ? 0 : known;
            if ((bands & 1 << band) != 0) return;
            seen.put(id, (byte) (bands | 1 << band));
            if (bands == 0) counts[first]++;
            counts[first + band]++;
        }
    }

    /** Query 17. */
    static DataStream<Records.Pair> auctions(DataStream<Event> events) {
        return StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid it) out.collect(new Event.Offer(it.key(), it.price(), it.time()));
        }).keyBy(offer -> ((Event.Offer) offer).time() / DAY_MS << 40 | offer.key(), Types.LONG).process(new WithValue<Long, long[]>(Windows.LONGS) {
            @Override
            public void processElement(Event event, Context context, Collector<Records.Pair> out) throws Exception {
                Event.Offer offer = (Event.Offer) event;
                long[] it = state.value();
                if (it == null) it = new long[] {0, 0, 0, 0, Long.MAX_VALUE, 0, 0};
                it[0]++;
                it[band(offer.price())]++;
                it[4] = Math.min(it[4], offer.price());
                it[5] = Math.max(it[5], offer.price());
                it[6] += offer.price();
                state.update(it);
                Row row = new Row().number(offer.key()).number(offer.time() / DAY_MS).keyed();
                for (int i = 0; i < 6; i++) row.number(it[i]);
                out.collect(row.number(it[6] / it[0]).number(it[6]).done());
            }
        }, Records.PAIR);
    }

    /** Query 18. Only the time of the last bid has to be kept. The factor keeps the keys' hash codes apart. */
    static DataStream<Records.Pair> lastBids(DataStream<Event> events) {
        return events.filter(event -> event instanceof Event.Bid)
                .keyBy(bid -> (((Event.Bid) bid).bidder() << 32 | bid.key()) * 0x9E3779B97F4A7C15L, Types.LONG)
                .process(new WithValue<Long, Long>(Types.LONG) {
                    @Override
                    public void processElement(Event event, Context context, Collector<Records.Pair> out) throws Exception {
                        Event.Bid bid = (Event.Bid) event;
                        Long latest = state.value();
                        if (latest != null && bid.time() < latest) return;
                        state.update(bid.time());
                        out.collect(new Row().number(bid.key()).number(bid.bidder()).keyed().number(bid.price())
                                .text(bid.channel()).text(bid.url()).number(bid.time()).text(bid.extra()).done());
                    }
                }, Records.PAIR);
    }

    /** Query 19. */
    static DataStream<Records.Pair> topBids(DataStream<Event> events) {
        return events.filter(event -> event instanceof Event.Bid).keyBy(Event::key, Types.LONG)
                .process(new WithValue<Long, List<Event>>(Types.LIST(Event.TYPE)) {
                    @Override
                    public void processElement(Event event, Context context, Collector<Records.Pair> out) throws Exception {
                        List<Event> top = state.value();
                        if (top == null) top = new ArrayList<>();
                        int place = top.size();
                        while (place > 0 && beats((Event.Bid) event, (Event.Bid) top.get(place - 1))) place--;
                        if (place == 10) return;
                        if (top.size() == 10) top.remove(9);
                        top.add(place, event);
                        state.update(top);
                        for (; place < top.size(); place++) {
                            out.collect(details(new Row().number(event.key()).number(place + 1).keyed(), (Event.Bid) top.get(place)).done());
                        }
                    }
                }, Records.PAIR);
    }
}
