import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** A row of a result, of which only a digest is kept. It must agree with xtask/nexmark/src/row.rs. */
final class Row {
    private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);

    private long digest = 1, key;

    Row number(long number) {
        digest = Long.rotateLeft((digest ^ number) * 0x9E3779B97F4A7C15L, 29);
        return this;
    }

    Row text(byte[] text) {
        return text(text, 0, text.length);
    }

    Row text(byte[] text, int from, int to) {
        number(to - from);
        if (to - from < 8) {
            long word = 0;
            for (int i = from; i < to; i++) word = word << 8 | text[i] & 0xFF;
            return number(word);
        }
        for (int i = from; i < to - 8; i += 8) number((long) WORDS.get(text, i));
        return number((long) WORDS.get(text, to - 8));
    }

    /** Makes the columns so far the row's key: a later row with that key replaces it. */
    Row keyed() {
        key = Generator.mix(digest) | 1;
        return this;
    }

    /** The key, or 0, and the digest. */
    Records.Pair done() {
        return new Records.Pair(key, Generator.mix(digest));
    }

    /** A row without a key that counts this many times. */
    Records.Pair times(long times) {
        return new Records.Pair((times - 1) << 1, Generator.mix(digest));
    }
}
