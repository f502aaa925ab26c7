import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;

/** Query 10 for DataStream: every bid as a line of CSV, in files that each checkpoint commits. */
final class BidLog implements BulkWriter<Event> {
    private static final DateTimeFormatter ENDING = DateTimeFormatter.ofPattern(",yyyy-MM-dd,HH:mm\n").withZone(ZoneOffset.UTC);
    private static final int BUFFER_BYTES = 64 << 10, LONGEST_LINE = 1024;

    private final OutputStream file;
    private final byte[] buffer = new byte[BUFFER_BYTES + LONGEST_LINE];
    private int length;
    private long minute = -1;
    private byte[] ending;

    private BidLog(OutputStream file) {
        this.file = file;
    }

    static void write(DataStream<Event> events, Path folder) {
        BulkWriter.Factory<Event> writers = BidLog::new;
        events.filter(event -> event instanceof Event.Bid).sinkTo(FileSink.forBulkFormat(new org.apache.flink.core.fs.Path(folder.toUri()), writers)
                .withBucketAssigner(new BasePathBucketAssigner<>()).build());
    }

    @Override
    public void addElement(Event event) throws IOException {
        Event.Bid bid = (Event.Bid) event;
        if (bid.time() / 60_000 != minute) {
            minute = bid.time() / 60_000;
            ending = Text.of(ENDING.format(Instant.ofEpochMilli(bid.time())));
        }
        column(bid.key());
        column(bid.bidder());
        column(bid.price());
        column(bid.time());
        append(bid.extra());
        append(ending);
        if (length >= BUFFER_BYTES) flush();
    }

    private void column(long number) {
        int digits = 1;
        for (long limit = 10; number >= limit; limit *= 10) digits++;
        for (int i = digits - 1; i >= 0; i--, number /= 10) buffer[length + i] = (byte) ('0' + number % 10);
        length += digits;
        buffer[length++] = ',';
    }

    private void append(byte[] text) {
        System.arraycopy(text, 0, buffer, length, text.length);
        length += text.length;
    }

    @Override
    public void flush() throws IOException {
        file.write(buffer, 0, length);
        length = 0;
    }

    @Override
    public void finish() throws IOException {
        flush();
    }
}
