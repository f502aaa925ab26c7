import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.ScalarFunction;

/** The queries in SQL. A row's `id` is that of its person or auction, and a bid's is that of its auction. */
public final class SqlQueries {
    private static final Map<String, String> SETTINGS = Map.of(
            "table.local-time-zone", "UTC",
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.allow-latency", "2 s",
            "table.exec.mini-batch.size", "50000",
            "table.exec.deduplicate.mini-batch.compact-changes-enabled", "true",
            "table.optimizer.agg-phase-strategy", "TWO_PHASE");

    /** For each query that updates its rows, how many of its first columns are their key. */
    private static final Map<Integer, Integer> KEY_COLUMNS = Map.of(4, 1, 9, 1, 12, -1, 15, 1, 16, 2, 17, 2, 18, 2, 19, 2);

    private static final String DAY = "ms / 86400000";
    private static final String AUCTION = "a.item, a.description, a.initial_bid, a.reserve, a.ms AS opened, a.expires, a.seller, a.category, a.extra AS about";
    /** The bound on `ts` makes it an interval join, which frees its state. */
    private static final String BIDS_IN_TIME = """
            auctions a JOIN bids b ON b.id = a.id AND b.ms <= a.expires AND b.ts >= a.ts AND b.ts <= a.ts + INTERVAL '0.%d' SECOND
            """.formatted(Site.LONGEST_AUCTION_MS);

    static void add(StreamExecutionEnvironment env, Configuration overrides, int query, Path output) {
        Configuration config = Configuration.fromMap(SETTINGS);
        config.addAll(overrides);
        StreamTableEnvironment tables = StreamTableEnvironment.create(env, EnvironmentSettings.newInstance().withConfiguration(config).build());
        tables.executeSql("CREATE TABLE events (" + Tables.EVENT_COLUMNS + ", WATERMARK FOR ts AS SOURCE_WATERMARK()) WITH ('connector' = 'nexmark')");
        tables.executeSql("CREATE TABLE side (id BIGINT, label STRING) WITH ('connector' = 'nexmark')");
        tables.executeSql("CREATE VIEW people AS SELECT * FROM events WHERE kind = 0");
        tables.executeSql("CREATE VIEW auctions AS SELECT * FROM events WHERE kind = 1");
        tables.executeSql("CREATE VIEW bids AS SELECT * FROM events WHERE kind = 2");
        tables.executeSql("CREATE VIEW clocked AS SELECT *, PROCTIME() AS clock FROM bids");
        if (query == 5) tables.createTemporarySystemFunction("hottest", Hottest.class);
        if (query == 14) tables.createTemporarySystemFunction("count_c", CountC.class);

        TableDescriptor sink = query != 10
                ? TableDescriptor.forConnector("nexmark").option("key-columns", KEY_COLUMNS.getOrDefault(query, 0).toString()).build()
                : TableDescriptor.forConnector("filesystem").option("path", output.toUri().toString())
                        .format("csv").option("csv.disable-quote-character", "true").build();
        tables.createStatementSet().add(tables.sqlQuery(text(query)).insertInto(sink)).attachAsDataStream();
    }

    private static String text(int query) {
        return switch (query) {
            case 0 -> "SELECT id, bidder, price, ms, extra FROM bids";
            case 1 -> "SELECT id, bidder, price * 0.908, ms, extra FROM bids";
            case 2 -> "SELECT id, price FROM bids WHERE id % 123 = 0";
            case 3 -> """
                    SELECT p.name, p.city, p.state, a.id FROM people p JOIN auctions a ON a.seller = p.id
                    WHERE p.state IN ('CA', 'ID', 'OR') AND a.category = 10""";
            case 4 -> """
                    WITH sales AS (SELECT a.category, MAX(b.price) AS paid FROM %s GROUP BY a.id, a.category)
                    SELECT category, AVG(paid) FROM sales GROUP BY category""".formatted(BIDS_IN_TIME);
            case 5 -> """
                    WITH counts AS (
                        SELECT id, window_start, window_end, COUNT(*) AS n
                        FROM HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND) GROUP BY id, window_start, window_end),
                    best AS (SELECT window_end, MAX(n) AS n, hottest(id, n) AS ids FROM counts GROUP BY window_start, window_end)
                    SELECT window_end, hot.id, n FROM best CROSS JOIN UNNEST(ids) AS hot (id)""";
            case 7 -> """
                    WITH ranked AS (
                        SELECT id, bidder, price, ms, extra, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC, ms) AS place
                        FROM TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
                    SELECT id, bidder, price, ms, extra FROM ranked WHERE place = 1""";
            case 8 -> """
                    WITH seen AS (SELECT IF(kind = 0, id, seller) AS person, name, kind, ts FROM events WHERE kind < 2)
                    SELECT person, MAX(name), window_start FROM TUMBLE(TABLE seen, DESCRIPTOR(ts), INTERVAL '10' SECOND)
                    GROUP BY person, window_start, window_end HAVING MIN(kind) = 0 AND MAX(kind) = 1""";
            case 9 -> """
                    WITH ranked AS (
                        SELECT a.id, %s, b.bidder, b.price, b.ms, b.extra, ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ms) AS place
                        FROM %s)
                    SELECT id, item, description, initial_bid, reserve, opened, expires, seller, category, about, bidder, price, ms, extra
                    FROM ranked WHERE place = 1""".formatted(AUCTION, BIDS_IN_TIME);
            case 10 -> "SELECT id, bidder, price, ms, extra, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH:mm') FROM bids";
            case 11 -> """
                    SELECT bidder, COUNT(*), SESSION_START(ts, INTERVAL '10' SECOND), SESSION_END(ts, INTERVAL '10' SECOND)
                    FROM bids GROUP BY SESSION(ts, INTERVAL '10' SECOND), bidder""";
            case 12 -> """
                    SELECT bidder, COUNT(*) FROM TUMBLE(TABLE clocked, DESCRIPTOR(clock), INTERVAL '10' SECOND)
                    GROUP BY window_start, window_end, bidder""";
            case 13 -> """
                    SELECT b.id, b.bidder, b.price, b.ms, s.label
                    FROM clocked b JOIN side FOR SYSTEM_TIME AS OF b.clock s ON s.id = b.id %% %d""".formatted(Stateless.SIDE_ROWS);
            case 14 -> """
                    SELECT id, bidder, price * 0.908,
                        CASE WHEN HOUR(ts) IN (7, 19) THEN 'otherTime' WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime' ELSE 'nightTime' END,
                        ms, extra, count_c(extra)
                    FROM bids WHERE price * 908 > 1000000000 AND price * 908 < 50000000000""";
            case 15 -> "SELECT %s, %s, %s, %s FROM bids GROUP BY %1$s".formatted(DAY, bands("*"), bands("DISTINCT bidder"), bands("DISTINCT id"));
            case 16 -> "SELECT channel, %s, MAX(ms %% 86400000 / 60000), %s, %s, %s FROM bids GROUP BY channel, %1$s"
                    .formatted(DAY, bands("*"), bands("DISTINCT bidder"), bands("DISTINCT id"));
            case 17 -> "SELECT id, %s, %s, MIN(price), MAX(price), AVG(price), SUM(price) FROM bids GROUP BY id, %1$s".formatted(DAY, bands("*"));
            case 18 -> """
                    WITH ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY id, bidder ORDER BY ts DESC) AS place FROM bids)
                    SELECT id, bidder, price, channel, url, ms, extra FROM ranked WHERE place = 1""";
            case 19 -> """
                    WITH ranked AS (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, ms) AS place FROM bids)
                    SELECT id, place, bidder, price, channel, url, ms, extra FROM ranked WHERE place <= 10""";
            case 20 -> """
                    SELECT b.id, b.bidder, b.price, b.channel, b.url, b.ms, b.extra, %s
                    FROM bids b JOIN auctions a ON a.id = b.id WHERE a.category = 10""".formatted(AUCTION);
            case 21 -> """
                    WITH named AS (
                        SELECT id, bidder, price, channel,
                            CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                            ELSE REGEXP_EXTRACT(url, '(?:^|&)channel_id=([^&]*)', 1) END AS channel_id
                        FROM bids)
                    SELECT * FROM named WHERE channel_id IS NOT NULL""";
            case 22 -> "SELECT id, bidder, price, channel, SPLIT_INDEX(url, '/', 3), SPLIT_INDEX(url, '/', 4), SPLIT_INDEX(url, '/', 5) FROM bids";
            default -> throw new IllegalArgumentException("no query " + query);
        };
    }

    /** Four counts: in all, and in each band of prices. */
    private static String bands(String counted) {
        return """
                COUNT(%s), COUNT(%1$s) FILTER (WHERE price < 10000), COUNT(%1$s) FILTER (WHERE price BETWEEN 10000 AND 999999),
                COUNT(%1$s) FILTER (WHERE price > 999999)""".formatted(counted);
    }

    public static final class CountC extends ScalarFunction {
        public long eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData text) {
            return Text.count(text.toBytes(), 'c');
        }
    }

    public static final class Leaders {
        /** As in {@link Windows.Hottest}. */
        public long[] hottest = new long[1];
    }

    /** Folds a window's counts into the auctions with the highest, where a join with the maximum would keep them all. */
    public static final class Hottest extends AggregateFunction<long[], Leaders> {
        @Override public Leaders createAccumulator() { return new Leaders(); }
        @Override public long[] getValue(Leaders leaders) { return java.util.Arrays.copyOfRange(leaders.hottest, 1, leaders.hottest.length); }

        public void accumulate(Leaders leaders, Long auction, Long bids) {
            leaders.hottest = Windows.Hottest.with(leaders.hottest, auction, bids);
        }

        public void merge(Leaders leaders, Iterable<Leaders> others) {
            for (Leaders other : others) leaders.hottest = new Windows.Hottest().merge(leaders.hottest, other.hottest);
        }
    }
}
