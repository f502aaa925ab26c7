import java.util.Arrays;

/** Makes the event with any index. It must agree with xtask/nexmark/src/site.rs, draw for draw. */
final class Site {
    /** A round is one person, three auctions and 46 bids. */
    static final int ROUND = 50, BIDS_A_ROUND = 46;
    private static final long START_MS = 1_700_000_000_000L, FIRST_ID = 1000;
    /** Twice the time in which a hundred auctions open. */
    static final int LONGEST_AUCTION_MS = 333;

    private static final String[] FIRST_NAMES = {"Ada", "Bruno", "Chidi", "Dana", "Emre", "Farah", "Goran", "Hana", "Ingrid", "Jonas", "Keiko"};
    private static final String[] LAST_NAMES = {"Abbott", "Berg", "Costa", "Diallo", "Eriksen", "Fischer", "Gill", "Huang", "Ivanov"};
    private static final byte[][] CITIES = Text.all("Tucson", "Sacramento", "Santa Barbara", "Nampa", "Eugene", "Salem", "Spokane", "Tacoma", "Yuma", "Laramie");
    private static final byte[][] STATES = Text.all("AZ", "CA", "ID", "OR", "WA", "WY");
    private static final String[] HOT_CHANNELS = {"Apple", "Google", "Facebook", "Baidu"};

    private static final byte[] LETTERS = new byte[1 << 20];
    private static final long[] PRICES = new long[4097];
    /** The hot ones come first. */
    static final byte[][] CHANNELS = new byte[10_004][], URLS = new byte[10_004][];

    static {
        for (int i = 0; i < LETTERS.length; i++) LETTERS[i] = (byte) ('a' + new Site((1L << 50) + i).below(26));
        double price = 100;
        for (int i = 0; i < PRICES.length; i++, price *= 1.0033786221) PRICES[i] = (long) price;
        for (int i = 0; i < CHANNELS.length; i++) {
            Site dice = new Site((1L << 51) + i);
            String url = "https://www.example.com/" + dice.word(5) + "/" + dice.word(5) + "/" + dice.word(5) + "/item.htm?query=1";
            if (i >= 4 && dice.below(10) > 0) url += "&channel_id=" + dice.below(1L << 31);
            CHANNELS[i] = Text.of(i < 4 ? HOT_CHANNELS[i] : "channel-" + (i - 4));
            URLS[i] = Text.of(url);
        }
    }

    private long draw;

    private Site(long seed) {
        draw = seed << 5;
    }

    /** Ten thousand events a second. */
    static long time(long index) {
        return START_MS + index / 10;
    }

    static Event event(long index) {
        long round = index / ROUND, place = index % ROUND, time = time(index);
        if (place > 3) return new Site(index).bid(round, time);
        return place == 0 ? new Site(index).person(round, time) : new Site(index).auction(round, place - 1, time);
    }

    private Event person(long round, long time) {
        byte[] name = Text.of(FIRST_NAMES[(int) below(11)] + " " + LAST_NAMES[(int) below(9)]);
        byte[] email = Text.of(word(7) + "@" + word(5) + ".com");
        byte[] card = new byte[19];
        for (int i = 0; i < card.length; i++) card[i] = (byte) (i % 5 == 4 ? ' ' : '0' + below(10));
        byte[] city = CITIES[(int) below(10)], state = STATES[(int) below(6)];
        byte[] extra = padding(200 - 8 - name.length - email.length - card.length - city.length - state.length);
        return new Event.Person(FIRST_ID + round, name, email, card, city, state, time, extra);
    }

    private Event auction(long round, long place, long time) {
        long seller = below(4) > 0 ? round / 100 * 100 : recent(round, 1000);
        long category = 10 + below(5), initialBid = price(), reserve = initialBid + price();
        long expires = time + 1 + below(LONGEST_AUCTION_MS);
        byte[] item = letters(3 + below(17)), description = letters(3 + below(97));
        byte[] extra = padding(500 - 48 - item.length - description.length);
        return new Event.Auction(FIRST_ID + 3 * round + place, item, description, initialBid, reserve, time, expires, FIRST_ID + seller, category, extra);
    }

    private Event bid(long round, long time) {
        long newest = 3 * round + 2;
        long auction = below(2) > 0 ? newest / 100 * 100 : recent(newest, 101);
        long bidder = below(4) > 0 ? round / 100 * 100 + 1 : recent(round, 1000);
        long price = price();
        int channel = (int) (below(2) > 0 ? below(4) : 4 + below(10_000));
        return new Event.Bid(FIRST_ID + auction, FIRST_ID + bidder, price, CHANNELS[channel], URLS[channel], time, padding(100 - 32));
    }

    private long below(long limit) {
        return (Generator.mix(draw++) >>> 32) * limit >>> 32;
    }

    private long recent(long newest, long count) {
        long oldest = Math.max(0, newest + 1 - count);
        return oldest + below(newest + 11 - oldest);
    }

    private long price() {
        int step = (int) below(4096);
        return PRICES[step] + below(PRICES[step + 1] - PRICES[step] + 1);
    }

    private byte[] letters(long length) {
        int from = (int) below(LETTERS.length - 1024);
        return Arrays.copyOfRange(LETTERS, from, from + (int) length);
    }

    private String word(int limit) {
        return new String(letters(3 + below(limit - 3)), java.nio.charset.StandardCharsets.ISO_8859_1);
    }

    private byte[] padding(int mean) {
        int spread = (mean + 2) / 5;
        return letters(mean - spread + below(2 * spread));
    }
}
