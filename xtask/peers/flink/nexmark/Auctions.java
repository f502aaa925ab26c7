import java.io.Serializable;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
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
 * The site's events as a source. Reader s of P emits rounds s, s + P, ... The driver, which shares
 * the JVM, says how many there are and watches how far the readers have come.
 */
final class Auctions<T> implements Source<T, Generator.Cursor, Generator.Cursor> {
    private static final int ROUNDS_A_WATERMARK = 100, LATENESS_MS = 4000;

    static final AtomicLong eventsRead = new AtomicLong(), firstReadNanos = new AtomicLong(), lastReadNanos = new AtomicLong();
    private static volatile long rounds, awaitedRows;

    /** Makes, for each reader, what turns an event into a record. */
    interface Shape<T> extends Serializable {
        Function<Event, T> open();
    }

    private final Shape<T> shape;

    Auctions(Shape<T> shape) {
        this.shape = shape;
    }

    /** Prepares the next job. Its input stays open, after the last event, until the tally has this many rows. */
    static void reset(long events, long rows) {
        rounds = events / Site.ROUND;
        awaitedRows = rows;
        eventsRead.set(0);
        firstReadNanos.set(Long.MAX_VALUE);
        lastReadNanos.set(Long.MIN_VALUE);
    }

    @Override public Boundedness getBoundedness() { return Boundedness.BOUNDED; }
    @Override public SimpleVersionedSerializer<Generator.Cursor> getSplitSerializer() { return new Generator.CursorSerializer(); }
    @Override public SimpleVersionedSerializer<Generator.Cursor> getEnumeratorCheckpointSerializer() { return new Generator.CursorSerializer(); }
    @Override public SourceReader<T, Generator.Cursor> createReader(SourceReaderContext context) { return new Reader(context.getIndexOfSubtask(), context.currentParallelism()); }
    @Override public SplitEnumerator<Generator.Cursor, Generator.Cursor> createEnumerator(SplitEnumeratorContext<Generator.Cursor> context) { return new Generator.NoEnumerator(); }
    @Override public SplitEnumerator<Generator.Cursor, Generator.Cursor> restoreEnumerator(SplitEnumeratorContext<Generator.Cursor> context, Generator.Cursor unused) { return new Generator.NoEnumerator(); }

    private final class Reader implements SourceReader<T, Generator.Cursor> {
        private final Function<Event, T> record = shape.open();
        private final long end = rounds;
        private final int lane, lanes;
        private long round;
        private int sinceWatermark;

        Reader(int lane, int lanes) {
            this.lane = lane;
            this.lanes = lanes;
            this.round = lane;
        }

        @Override
        public InputStatus pollNext(ReaderOutput<T> out) {
            if (round >= end) return Tally.rows.get() < awaitedRows ? InputStatus.NOTHING_AVAILABLE : InputStatus.END_OF_INPUT;
            if (round == lane) firstReadNanos.accumulateAndGet(System.nanoTime(), Math::min);
            long first = round * Site.ROUND;
            for (long index = first; index < first + Site.ROUND; index++) out.collect(record.apply(Site.event(index)), Site.time(index));
            if (++sinceWatermark == ROUNDS_A_WATERMARK) {
                sinceWatermark = 0;
                out.emitWatermark(new Watermark(Site.time(first) - LATENESS_MS));
                eventsRead.addAndGet(ROUNDS_A_WATERMARK * Site.ROUND);
            }
            round += lanes;
            if (round >= end) lastReadNanos.accumulateAndGet(System.nanoTime(), Math::max);
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            if (round < end) return CompletableFuture.completedFuture(null);
            return new CompletableFuture<Void>().completeOnTimeout(null, 20, TimeUnit.MILLISECONDS);
        }

        @Override public List<Generator.Cursor> snapshotState(long checkpoint) { return List.of(new Generator.Cursor(lane, round)); }
        @Override public void addSplits(List<Generator.Cursor> restored) { restored.forEach(cursor -> round = cursor.next()); }
        @Override public void start() {}
        @Override public void notifyNoMoreSplits() {}
        @Override public void close() {}
    }
}
