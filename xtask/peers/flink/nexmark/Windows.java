import java.time.Duration;
import java.util.Arrays;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.FilterFunction;
import org.apache.flink.api.common.functions.ReduceFunction;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.functions.windowing.AllWindowFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingProcessingTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;

/** The DataStream queries with windows. Every window folds its records as they come, and keeps none. */
final class Windows {
    private static final Duration SIZE = Duration.ofSeconds(10), SLIDE = Duration.ofSeconds(2);
    static final TypeInformation<long[]> LONGS = PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

    /** A new object, since overlapping windows share their first record. */
    private static final ReduceFunction<Records.Pair> ADD = (a, b) -> new Records.Pair(a.first, a.second + b.second);

    /** (auction or bidder, 1) for each bid. */
    private static KeyedStream<Records.Pair, Long> bids(DataStream<Event> events, boolean byBidder) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (event instanceof Event.Bid bid) out.collect(new Records.Pair(byBidder ? bid.bidder() : bid.key(), 1));
        }).keyBy(bid -> bid.first, Types.LONG);
    }

    /** Query 5. Bids are first counted in panes; sliding windows alone would take each bid five times. */
    static DataStream<Records.Pair> hotItems(DataStream<Event> events) {
        AllWindowFunction<long[], Records.Pair, TimeWindow> rows = (window, folded, out) -> {
            long[] hottest = folded.iterator().next();
            for (int i = 1; i < hottest.length; i++) out.collect(new Row().number(window.getEnd()).number(hottest[i]).number(hottest[0]).done());
        };
        return bids(events, false).window(TumblingEventTimeWindows.of(SLIDE)).reduce(ADD)
                .keyBy(pane -> pane.first, Types.LONG).window(SlidingEventTimeWindows.of(SIZE, SLIDE)).reduce(ADD)
                .windowAll(TumblingEventTimeWindows.of(SLIDE)).aggregate(new Hottest(), rows, LONGS, Records.PAIR);
    }

    /** The highest count, and then the auctions that have it. */
    static final class Hottest implements AggregateFunction<Records.Pair, long[], long[]> {
        static long[] with(long[] hottest, long auction, long bids) {
            if (bids < hottest[0]) return hottest;
            if (bids > hottest[0]) return new long[] {bids, auction};
            long[] more = Arrays.copyOf(hottest, hottest.length + 1);
            more[hottest.length] = auction;
            return more;
        }

        @Override public long[] createAccumulator() { return new long[1]; }
        @Override public long[] add(Records.Pair count, long[] hottest) { return with(hottest, count.first, count.second); }
        @Override public long[] getResult(long[] hottest) { return hottest; }

        @Override
        public long[] merge(long[] hottest, long[] other) {
            for (int i = 1; i < other.length; i++) hottest = with(hottest, other[i], other[0]);
            return hottest;
        }
    }

    /** Query 7. */
    static DataStream<Records.Pair> highestBids(DataStream<Event> events) {
        AllWindowFunction<Event, Records.Pair, TimeWindow> row = (window, highest, out) -> {
            Event.Bid bid = (Event.Bid) highest.iterator().next();
            out.collect(new Row().number(bid.key()).number(bid.bidder()).number(bid.price()).number(bid.time()).text(bid.extra()).done());
        };
        ReduceFunction<Event> higher = (a, b) -> Reports.beats((Event.Bid) b, (Event.Bid) a) ? b : a;
        return events.filter(new Contenders()).windowAll(TumblingEventTimeWindows.of(SIZE)).reduce(higher, row, Records.PAIR);
    }

    /** Drops a bid if this task has just seen a higher one in the same window. */
    private static final class Contenders implements FilterFunction<Event> {
        private long window, highest;

        @Override
        public boolean filter(Event event) {
            if (!(event instanceof Event.Bid bid) || bid.time() / 10_000 == window && bid.price() < highest) return false;
            window = bid.time() / 10_000;
            highest = bid.price();
            return true;
        }
    }

    /** Query 8. Both kinds of event become one record that is reduced, which is cheaper than a window join. */
    static DataStream<Records.Pair> newSellers(DataStream<Event> events) {
        ReduceFunction<Event> both = (first, second) -> {
            Event.Seen a = (Event.Seen) first, b = (Event.Seen) second;
            return new Event.Seen(a.key(), a.name().length > 0 ? a.name() : b.name(), a.hasSold() || b.hasSold());
        };
        WindowFunction<Event, Records.Pair, Long, TimeWindow> row = (id, window, folded, out) -> {
            Event.Seen seen = (Event.Seen) folded.iterator().next();
            if (seen.name().length > 0 && seen.hasSold()) out.collect(new Row().number(id).text(seen.name()).number(window.getStart()).done());
        };
        return StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Person person) out.collect(new Event.Seen(person.key(), person.name(), false));
            if (event instanceof Event.Auction auction) out.collect(new Event.Seen(auction.seller(), Text.NONE, true));
        }).keyBy(Event::key, Types.LONG).window(TumblingEventTimeWindows.of(SIZE)).reduce(both, row, Records.PAIR);
    }

    /** Query 11. */
    static DataStream<Records.Pair> sessions(DataStream<Event> events) {
        WindowFunction<Records.Pair, Records.Pair, Long, TimeWindow> row = (bidder, window, count, out) ->
                out.collect(new Row().number(bidder).number(count.iterator().next().second).number(window.getStart()).number(window.getEnd()).done());
        return bids(events, true).window(EventTimeSessionWindows.withGap(SIZE)).reduce(ADD, row, Records.PAIR);
    }

    /** Query 12. */
    static DataStream<Records.Pair> bidsByTheClock(DataStream<Event> events) {
        WindowFunction<Records.Pair, Records.Pair, Long, TimeWindow> row = (bidder, window, count, out) ->
                out.collect(new Row().number(bidder).times(count.iterator().next().second));
        return bids(events, true).window(TumblingProcessingTimeWindows.of(SIZE)).reduce(ADD, row, Records.PAIR);
    }
}
