import java.nio.file.Path;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The queries for DataStream. Each drops the columns that it does not need before it sends a record on. */
final class StreamQueries {
    static void add(StreamExecutionEnvironment env, int query, Path output) {
        DataStream<Event> events = env.fromSource(new Auctions<Event>(() -> event -> event), WatermarkStrategy.noWatermarks(), "events", Event.TYPE);
        if (query == 10) {
            BidLog.write(events, output);
            return;
        }
        DataStream<Records.Pair> rows = switch (query) {
            case 0 -> Stateless.bids(events, 1);
            case 1 -> Stateless.bids(events, Stateless.MILLI_EUROS_A_DOLLAR);
            case 2 -> Stateless.selection(events);
            case 3 -> Joins.localItems(events);
            case 4 -> Joins.categoryPrices(events);
            case 5 -> Windows.hotItems(events);
            case 7 -> Windows.highestBids(events);
            case 8 -> Windows.newSellers(events);
            case 9 -> Joins.winningBids(events);
            case 11 -> Windows.sessions(events);
            case 12 -> Windows.bidsByTheClock(events);
            case 13 -> Stateless.sideInput(events);
            case 14 -> Stateless.calculation(events);
            case 15 -> Reports.days(events);
            case 16 -> Reports.channels(events);
            case 17 -> Reports.auctions(events);
            case 18 -> Reports.lastBids(events);
            case 19 -> Reports.topBids(events);
            case 20 -> Joins.bidsWithAuctions(events);
            case 21 -> Stateless.channelIds(events);
            case 22 -> Stateless.directories(events);
            default -> throw new IllegalArgumentException("no query " + query);
        };
        rows.sinkTo(new Tally<>(row -> row));
    }

    static DataStream<Records.Pair> pairs(DataStream<Event> events, FlatMapFunction<Event, Records.Pair> change) {
        return events.flatMap(change, Records.PAIR);
    }

    static DataStream<Event> parts(DataStream<Event> events, FlatMapFunction<Event, Event> change) {
        return events.flatMap(change, Event.TYPE);
    }
}
