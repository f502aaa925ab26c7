import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/**
 * The sink of every query: it counts the rows of the final result and adds up their digests. Each
 * row is a pair from {@link Row}, whose first half is odd if it is a key.
 */
final class Tally<T> implements Sink<T> {
    static final AtomicLong rows = new AtomicLong(), checksum = new AtomicLong(), lastRowNanos = new AtomicLong();

    interface Digest<T> extends Serializable {
        /** A digest of 0 deletes the key's row. */
        Records.Pair of(T record);
    }

    private final Digest<T> digest;

    Tally(Digest<T> digest) {
        this.digest = digest;
    }

    static void reset() {
        rows.set(0);
        checksum.set(0);
        lastRowNanos.set(Long.MIN_VALUE);
    }

    /** Takes each line of the folder's visible files as a row. */
    static void addLines(Path folder) throws IOException {
        try (Stream<Path> files = Files.list(folder)) {
            for (Path file : files.filter(file -> file.getFileName().toString().startsWith("part-")).toList()) {
                byte[] text = Files.readAllBytes(file);
                long count = 0, sum = 0;
                for (int from = 0, to; from < text.length; from = to + 1, count++) {
                    to = Text.find(text, '\n', from);
                    sum += new Row().text(text, from, to).done().second;
                }
                rows.addAndGet(count);
                checksum.addAndGet(sum);
            }
        }
    }

    @Override
    public SinkWriter<T> createWriter(WriterInitContext context) {
        return new Writer();
    }

    private final class Writer implements SinkWriter<T> {
        /** Keys at even places, each followed by its row's digest, with linear probing. */
        private long[] table = new long[1024];
        private int keys;
        private long count, sum;

        @Override
        public void write(T record, Context context) {
            Records.Pair row = digest.of(record);
            if ((row.first & 1) == 0) {
                long times = (row.first >>> 1) + 1;
                count += times;
                sum += times * row.second;
                return;
            }
            int place = place(row.first);
            long old = table[place + 1];
            count += (row.second == 0 ? 0 : 1) - (old == 0 ? 0 : 1);
            sum += row.second - old;
            table[place + 1] = row.second;
            if (table[place] == 0) {
                table[place] = row.first;
                if (++keys > table.length / 8 * 3) grow();
            }
        }

        private int place(long key) {
            int mask = table.length - 2, place = (int) (key >>> 32) & mask;
            while (table[place] != key && table[place] != 0) place = place + 2 & mask;
            return place;
        }

        private void grow() {
            long[] old = table;
            table = new long[2 * old.length];
            for (int i = 0; i < old.length; i += 2) {
                if (old[i] != 0) System.arraycopy(old, i, table, place(old[i]), 2);
            }
        }

        @Override
        public void flush(boolean endOfInput) {
            checksum.addAndGet(sum);
            rows.addAndGet(count);
            count = sum = 0;
            if (endOfInput) lastRowNanos.accumulateAndGet(System.nanoTime(), Math::max);
        }

        @Override public void close() {}
    }
}
