import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The DataStream queries that look at one bid at a time. */
final class Stateless {
    static final long MILLI_EUROS_A_DOLLAR = 908;
    static final int SIDE_ROWS = 10_000;
    private static final Map<Long, byte[]> SIDE = new HashMap<>();
    private static final byte[] DAY = Text.of("dayTime"), NIGHT = Text.of("nightTime"), OTHER = Text.of("otherTime"), PARAMETER = Text.of("channel_id=");
    private static final byte[][] KNOWN = Text.all("apple", "google", "facebook", "baidu"), KNOWN_IDS = Text.all("0", "1", "2", "3");

    static {
        for (long key = 0; key < SIDE_ROWS; key++) SIDE.put(key, Text.of(Long.toString(key)));
    }

    private static Row start(Event.Bid bid, long rate) {
        return new Row().number(bid.key()).number(bid.bidder()).number(bid.price() * rate);
    }

    /** Queries 0 and 1. */
    static DataStream<Records.Pair> bids(DataStream<Event> events, long rate) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (event instanceof Event.Bid bid) out.collect(start(bid, rate).number(bid.time()).text(bid.extra()).done());
        });
    }

    /** Query 2. */
    static DataStream<Records.Pair> selection(DataStream<Event> events) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (event instanceof Event.Bid bid && bid.key() % 123 == 0) out.collect(new Row().number(bid.key()).number(bid.price()).done());
        });
    }

    /** Query 13. */
    static DataStream<Records.Pair> sideInput(DataStream<Event> events) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (!(event instanceof Event.Bid bid)) return;
            byte[] value = SIDE.get(bid.key() % SIDE_ROWS);
            if (value != null) out.collect(start(bid, 1).number(bid.time()).text(value).done());
        });
    }

    /** Query 14. */
    static DataStream<Records.Pair> calculation(DataStream<Event> events) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (!(event instanceof Event.Bid bid)) return;
            long price = bid.price() * MILLI_EUROS_A_DOLLAR;
            if (price <= 1_000_000_000L || price >= 50_000_000_000L) return;
            long hour = bid.time() / 3_600_000 % 24;
            byte[] period = hour == 7 || hour == 19 ? OTHER : hour > 7 && hour < 19 ? DAY : NIGHT;
            out.collect(start(bid, MILLI_EUROS_A_DOLLAR).text(period).number(bid.time()).text(bid.extra()).number(Text.count(bid.extra(), 'c')).done());
        });
    }

    /** Query 21. */
    static DataStream<Records.Pair> channelIds(DataStream<Event> events) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (!(event instanceof Event.Bid bid)) return;
            for (int i = 0; i < KNOWN.length; i++) {
                if (Text.equalsIgnoringCase(bid.channel(), KNOWN[i])) {
                    out.collect(start(bid, 1).text(bid.channel()).text(KNOWN_IDS[i]).done());
                    return;
                }
            }
            byte[] url = bid.url();
            for (int from = 0, to; from < url.length; from = to + 1) {
                to = Text.find(url, '&', from);
                int value = from + PARAMETER.length;
                if (value <= to && Arrays.equals(url, from, value, PARAMETER, 0, PARAMETER.length)) {
                    out.collect(start(bid, 1).text(bid.channel()).text(url, value, to).done());
                    return;
                }
            }
        });
    }

    /** Query 22. */
    static DataStream<Records.Pair> directories(DataStream<Event> events) {
        return StreamQueries.pairs(events, (event, out) -> {
            if (!(event instanceof Event.Bid bid)) return;
            Row row = start(bid, 1).text(bid.channel());
            for (int part = 0, from = 0, to; part < 6 && from <= bid.url().length; part++, from = to + 1) {
                to = Text.find(bid.url(), '/', from);
                if (part >= 3) row.text(bid.url(), from, to);
            }
            out.collect(row.done());
        });
    }
}
