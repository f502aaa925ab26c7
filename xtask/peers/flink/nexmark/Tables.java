import java.util.Collection;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.connector.source.abilities.SupportsSourceWatermark;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.types.RowKind;

/** The connector of the SQL queries: the events, query 13's side table and the tally, all in Flink's internal rows. */
public final class Tables implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    /** One flat row for all three kinds of event, which is cheaper than nested ones. */
    static final String EVENT_COLUMNS = """
            kind INT, ts TIMESTAMP(3), ms BIGINT, id BIGINT, extra STRING,
            bidder BIGINT, price BIGINT, channel STRING, url STRING,
            item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, expires BIGINT, seller BIGINT, category BIGINT,
            name STRING, email STRING, card STRING, city STRING, state STRING""";

    @Override public String factoryIdentifier() { return "nexmark"; }
    @Override public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    @Override public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        return context.getObjectIdentifier().getObjectName().equals("events") ? new Events() : new Side();
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        int keyColumns = Integer.parseInt(context.getCatalogTable().getOptions().get("key-columns"));
        return new Result(new Digest(context.getPhysicalRowDataType().getLogicalType().getChildren().toArray(LogicalType[]::new), keyColumns));
    }

    private record Events() implements ScanTableSource, SupportsSourceWatermark {
        @Override public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
        @Override public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) { return SourceProvider.of(new Auctions<RowData>(Rows::new)); }
        @Override public void applySourceWatermark() {}
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return "events"; }
    }

    private static final class Rows implements Function<Event, RowData> {
        private final GenericRowData bid = new GenericRowData(21), auction = new GenericRowData(21), person = new GenericRowData(21);
        /** Each channel's name and address, wrapped once. */
        private final Map<byte[], StringData[]> channels = new IdentityHashMap<>();

        @Override
        public RowData apply(Event event) {
            if (event instanceof Event.Bid it) {
                StringData[] channel = channels.get(it.channel());
                if (channel == null) channels.put(it.channel(), channel = new StringData[] {text(it.channel()), text(it.url())});
                bid.setField(5, it.bidder());
                bid.setField(6, it.price());
                bid.setField(7, channel[0]);
                bid.setField(8, channel[1]);
                return common(bid, 2, it.time(), it.key(), it.extra());
            }
            if (event instanceof Event.Auction it) {
                fill(auction, 9, text(it.item()), text(it.description()), it.initialBid(), it.reserve(), it.expires(), it.seller(), it.category());
                return common(auction, 1, it.time(), it.key(), it.extra());
            }
            Event.Person it = (Event.Person) event;
            fill(person, 16, text(it.name()), text(it.email()), text(it.card()), text(it.city()), text(it.state()));
            return common(person, 0, it.time(), it.key(), it.extra());
        }

        private static RowData common(GenericRowData row, int kind, long time, long id, byte[] extra) {
            row.setField(0, kind);
            row.setField(1, TimestampData.fromEpochMillis(time));
            row.setField(2, time);
            row.setField(3, id);
            row.setField(4, text(extra));
            return row;
        }

        private static void fill(GenericRowData row, int first, Object... fields) {
            for (Object field : fields) row.setField(first++, field);
        }

        private static StringData text(byte[] text) {
            return StringData.fromBytes(text);
        }
    }

    private record Side() implements LookupTableSource {
        @Override public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) { return LookupFunctionProvider.of(new SideRows()); }
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return "side"; }
    }

    public static final class SideRows extends LookupFunction {
        private final HashMap<Long, List<RowData>> rows = new HashMap<>();

        @Override
        public void open(FunctionContext context) {
            for (long key = 0; key < Stateless.SIDE_ROWS; key++) {
                rows.put(key, List.of(GenericRowData.of(key, StringData.fromBytes(Text.of(Long.toString(key))))));
            }
        }

        @Override
        public Collection<RowData> lookup(RowData key) {
            return rows.get(key.getLong(0));
        }
    }

    /** It asks for no row's old value, which spares Flink half of its updates. */
    private record Result(Digest digest) implements DynamicTableSink {
        @Override public ChangelogMode getChangelogMode(ChangelogMode offered) { return offered.containsOnly(RowKind.INSERT) ? offered : ChangelogMode.upsert(); }
        @Override public SinkRuntimeProvider getSinkRuntimeProvider(Context context) { return SinkV2Provider.of(new Tally<>(digest)); }
        @Override public DynamicTableSink copy() { return this; }
        @Override public String asSummaryString() { return "tally"; }
    }

    /** With -1 key columns, a row is its first column as many times as its second says. */
    private record Digest(LogicalType[] columns, int keyColumns) implements Tally.Digest<RowData> {
        @Override
        public Records.Pair of(RowData data) {
            Row row = new Row();
            if (keyColumns < 0) return row.number(data.getLong(0)).times(data.getLong(1));
            for (int i = 0; i < columns.length; i++) {
                switch (columns[i].getTypeRoot()) {
                    case BIGINT -> row.number(data.getLong(i));
                    case INTEGER -> row.number(data.getInt(i));
                    case CHAR, VARCHAR -> text(row, (BinaryStringData) data.getString(i));
                    case TIMESTAMP_WITHOUT_TIME_ZONE -> row.number(data.getTimestamp(i, 3).getMillisecond());
                    case DECIMAL -> row.number(data.getDecimal(i, ((DecimalType) columns[i]).getPrecision(), 3).toUnscaledLong());
                    default -> throw new IllegalArgumentException("no digest for " + columns[i]);
                }
                if (i + 1 == keyColumns) row.keyed();
            }
            Records.Pair digest = row.done();
            if (data.getRowKind() == RowKind.DELETE) digest.second = 0;
            return digest;
        }

        private static void text(Row row, BinaryStringData text) {
            MemorySegment[] segments = text.getSegments();
            if (segments.length > 1 || segments[0].isOffHeap()) row.text(text.toBytes());
            else row.text(segments[0].getArray(), text.getOffset(), text.getOffset() + text.getSizeInBytes());
        }
    }
}
