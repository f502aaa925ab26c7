import java.io.IOException;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/**
 * The three events of the auction site, and the parts of them that queries send between tasks.
 * Text is kept as ASCII bytes, which Flink copies whole where it would write a String char by char.
 */
public sealed interface Event {
    TypeInformation<Event> TYPE = new Records.Info<>(Event.class, new Serializer());

    /** What a query that sends this between tasks keys it by. */
    long key();

    record Person(long key, byte[] name, byte[] email, byte[] card, byte[] city, byte[] state, long time, byte[] extra) implements Event {}

    record Auction(long key, byte[] item, byte[] description, long initialBid, long reserve, long time, long expires,
            long seller, long category, byte[] extra) implements Event {}

    /** Its key is its auction. */
    record Bid(long key, long bidder, long price, byte[] channel, byte[] url, long time, byte[] extra) implements Event {}

    record Seller(long key, byte[] name, byte[] city, byte[] state) implements Event {}

    /** An auction, by its seller. */
    record Listing(long key, long auction) implements Event {}

    /** A person who joined, if there is a name, or who opened an auction, or both. */
    record Seen(long key, byte[] name, boolean hasSold) implements Event {}

    /** An auction without its texts. */
    record Lot(long key, long time, long expires, long category) implements Event {}

    /** A bid without its texts. */
    record Offer(long key, long price, long time) implements Event {}

    /** A channel on a day. Its hash code is the same on every JVM, as that of a key must be. */
    record ChannelDay(byte[] channel, long key) implements Event {
        @Override public int hashCode() { return 31 * Arrays.hashCode(channel) + (int) key; }
        @Override public boolean equals(Object other) { return other instanceof ChannelDay it && it.key == key && Arrays.equals(it.channel, channel); }
    }

    final class Serializer extends Records.Serializer<Event> {
        @Override public boolean isImmutableType() { return true; }
        @Override public int getLength() { return -1; }
        @Override public Event createInstance() { return new Listing(0, 0); }
        @Override public Event copy(Event from) { return from; }
        @Override public TypeSerializerSnapshot<Event> snapshotConfiguration() { return new Snapshot(); }

        @Override
        public void serialize(Event event, DataOutputView out) throws IOException {
            out.writeLong(event.key());
            if (event instanceof Bid it) {
                out.writeByte(0);
                out.writeLong(it.bidder);
                out.writeLong(it.price);
                write(it.channel, out);
                write(it.url, out);
                out.writeLong(it.time);
                write(it.extra, out);
            } else if (event instanceof Offer it) {
                out.writeByte(1);
                out.writeLong(it.price);
                out.writeLong(it.time);
            } else if (event instanceof Auction it) {
                out.writeByte(2);
                write(it.item, out);
                write(it.description, out);
                out.writeLong(it.initialBid);
                out.writeLong(it.reserve);
                out.writeLong(it.time);
                out.writeLong(it.expires);
                out.writeLong(it.seller);
                out.writeLong(it.category);
                write(it.extra, out);
            } else if (event instanceof Lot it) {
                out.writeByte(3);
                out.writeLong(it.time);
                out.writeLong(it.expires);
                out.writeLong(it.category);
            } else if (event instanceof Seen it) {
                out.writeByte(4);
                write(it.name, out);
                out.writeBoolean(it.hasSold);
            } else if (event instanceof Listing it) {
                out.writeByte(5);
                out.writeLong(it.auction);
            } else if (event instanceof Seller it) {
                out.writeByte(6);
                write(it.name, out);
                write(it.city, out);
                write(it.state, out);
            } else if (event instanceof ChannelDay it) {
                out.writeByte(7);
                write(it.channel, out);
            } else {
                throw new IOException("no query sends a whole person");
            }
        }

        @Override
        public Event deserialize(DataInputView in) throws IOException {
            long key = in.readLong();
            return switch (in.readByte()) {
                case 0 -> new Bid(key, in.readLong(), in.readLong(), read(in), read(in), in.readLong(), read(in));
                case 1 -> new Offer(key, in.readLong(), in.readLong());
                case 2 -> new Auction(key, read(in), read(in), in.readLong(), in.readLong(), in.readLong(), in.readLong(),
                        in.readLong(), in.readLong(), read(in));
                case 3 -> new Lot(key, in.readLong(), in.readLong(), in.readLong());
                case 4 -> new Seen(key, read(in), in.readBoolean());
                case 5 -> new Listing(key, in.readLong());
                case 6 -> new Seller(key, read(in), read(in), read(in));
                case 7 -> new ChannelDay(read(in), key);
                default -> throw new IOException("not an event");
            };
        }

        private static void write(byte[] text, DataOutputView out) throws IOException {
            out.writeShort(text.length);
            out.write(text);
        }

        private static byte[] read(DataInputView in) throws IOException {
            int length = in.readShort();
            if (length == 0) return Text.NONE;
            byte[] text = new byte[length];
            in.readFully(text);
            return text;
        }
    }

    final class Snapshot extends SimpleTypeSerializerSnapshot<Event> {
        public Snapshot() { super(Serializer::new); }
    }
}
