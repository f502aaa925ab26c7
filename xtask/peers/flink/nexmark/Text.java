import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** ASCII text as bytes. */
final class Text {
    static final byte[] NONE = {};

    static byte[] of(String text) {
        return text.getBytes(StandardCharsets.ISO_8859_1);
    }

    static byte[][] all(String... texts) {
        return Arrays.stream(texts).map(Text::of).toArray(byte[][]::new);
    }

    /** The place of the first such character at or after `from`, or else the end. */
    static int find(byte[] text, char wanted, int from) {
        while (from < text.length && text[from] != wanted) from++;
        return Math.min(from, text.length);
    }

    static long count(byte[] text, char wanted) {
        int count = 0;
        for (byte letter : text) count += letter == wanted ? 1 : 0;
        return count;
    }

    static boolean equalsIgnoringCase(byte[] text, byte[] lowerCase) {
        if (text.length != lowerCase.length) return false;
        for (int i = 0; i < text.length; i++) {
            if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 32 : text[i]) != lowerCase[i]) return false;
        }
        return true;
    }
}
