import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;

/**
 * The events of an auction site, the same as those of the bench's nexmark/events.rs. They come in
 * rounds of one person, three auctions and 46 bids; reader s of P emits rounds s, s + P, ...
 */
public final class Auctions implements Source<Auctions.Event, Generator.Cursor, Generator.Cursor> {
    static final int ROUND = 50, PERSON = 0, AUCTION = 1, BID = 2;
    private static final long START_MS = 1_700_000_000_000L;
    private static final int ROUNDS_A_WATERMARK = 100;
    private static final String[] FIRST_NAMES = {"Ada", "Bo", "Chidi", "Dana", "Emre", "Farah", "Goran", "Hana"};
    private static final String[] LAST_NAMES = {"Abe", "Berg", "Costa", "Diallo", "Eze", "Fox", "Gill", "Huang"};
    private static final String[] CITIES = {"Phoenix", "Fresno", "Boise", "Bend", "Tacoma", "Casper"};
    private static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"};

    /** One object for all events of a reader; it never leaves the source's chain. */
    public static final class Event {
        public int kind;
        /** Of the person, of the auction, or of the auction that is bid on. */
        public long id;
        /** The seller or the bidder. */
        public long person;
        public long category, price;
        public String name, city, state;
    }

    private final long rounds;
    private final int lanes;

    Auctions(long events, int lanes) {
        this.rounds = events / ROUND;
        this.lanes = lanes;
    }

    /** Ten thousand events a second, at even milliseconds. */
    private static long time(long index) {
        return START_MS + index / 20 * 2;
    }

    /** The newest multiple of 100 if hot; else one of the latest ids, or one of the next ten. */
    private static long pick(long newest, boolean hot, long latest, long noise) {
        if (hot) return newest / 100 * 100;
        long oldest = Math.max(0, newest + 1 - latest);
        return oldest + noise % (newest + 11 - oldest);
    }

    private static void fill(Event event, long index) {
        long noise = Generator.mix(index), round = index / ROUND, place = index % ROUND;
        long a = noise >>> 4 & 0xFFFFF, b = noise >>> 24 & 0xFFFFF, c = noise >>> 44;
        if (place == 0) {
            event.kind = PERSON;
            event.id = round;
            event.name = FIRST_NAMES[(int) (a % 8)] + " " + LAST_NAMES[(int) (b % 8)];
            event.city = CITIES[(int) (c % 6)];
            event.state = STATES[(int) (c % 6)];
            return;
        }
        event.person = pick(round, (noise & 3) != 0, 1000, a);
        if (place <= 3) {
            event.kind = AUCTION;
            event.id = 3 * round + place - 1;
            event.category = 10 + b % 5;
        } else {
            event.kind = BID;
            event.id = pick(3 * round + 2, (noise & 4) != 0, 100, b);
            event.price = 100 + c;
        }
    }

    @Override public Boundedness getBoundedness() { return Boundedness.BOUNDED; }
    @Override public SimpleVersionedSerializer<Generator.Cursor> getSplitSerializer() { return new Generator.CursorSerializer(); }
    @Override public SimpleVersionedSerializer<Generator.Cursor> getEnumeratorCheckpointSerializer() { return new Generator.CursorSerializer(); }
    @Override public SourceReader<Event, Generator.Cursor> createReader(SourceReaderContext context) { return new Reader(context.getIndexOfSubtask()); }
    @Override public SplitEnumerator<Generator.Cursor, Generator.Cursor> createEnumerator(SplitEnumeratorContext<Generator.Cursor> context) { return new Generator.NoEnumerator(); }
    @Override public SplitEnumerator<Generator.Cursor, Generator.Cursor> restoreEnumerator(SplitEnumeratorContext<Generator.Cursor> context, Generator.Cursor unused) { return new Generator.NoEnumerator(); }

    private final class Reader implements SourceReader<Event, Generator.Cursor> {
        private final Event event = new Event();
        private final int lane;
        private long round;

        Reader(int lane) {
            this.lane = lane;
            this.round = lane;
        }

        @Override
        public InputStatus pollNext(ReaderOutput<Event> out) {
            if (round >= rounds) return InputStatus.END_OF_INPUT;
            long first = round * ROUND;
            if (round / lanes % ROUNDS_A_WATERMARK == 0) out.emitWatermark(new Watermark(time(first) - 1));
            for (long index = first; index < first + ROUND; index++) {
                fill(event, index);
                out.collect(event, time(index));
            }
            round += lanes;
            return InputStatus.MORE_AVAILABLE;
        }

        @Override public CompletableFuture<Void> isAvailable() { return CompletableFuture.completedFuture(null); }
        @Override public List<Generator.Cursor> snapshotState(long checkpoint) { return List.of(new Generator.Cursor(lane, round)); }
        @Override public void addSplits(List<Generator.Cursor> restored) { restored.forEach(cursor -> round = cursor.next()); }
        @Override public void start() {}
        @Override public void notifyNoMoreSplits() {}
        @Override public void close() {}
    }
}
