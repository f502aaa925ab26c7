import java.util.Arrays;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The DataStream queries with joins. One side of each has unique keys, so the other waits only until that comes. */
final class Joins {
    private static final byte[] CA = Text.of("CA"), ID = Text.of("ID"), OR = Text.of("OR");

    private abstract static class OneToMany extends KeyedProcessFunction<Long, Event, Records.Pair> {
        transient ValueState<Event> one;
        private transient ListState<Event> waiting;

        abstract boolean isOne(Event event);

        abstract void joined(Event one, Event other, Collector<Records.Pair> out) throws Exception;

        void arrived(Event one, Context context) {}

        @Override
        public void open(OpenContext context) {
            one = getRuntimeContext().getState(new ValueStateDescriptor<>("one", Event.TYPE));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Event.TYPE));
        }

        @Override
        public void processElement(Event event, Context context, Collector<Records.Pair> out) throws Exception {
            if (isOne(event)) {
                one.update(event);
                arrived(event, context);
                for (Event other : waiting.get()) joined(event, other, out);
                waiting.clear();
                return;
            }
            Event known = one.value();
            if (known == null) waiting.add(event);
            else joined(known, event, out);
        }
    }

    /** Keeps the best bid of an auction, and reports it when the auction expires. */
    private abstract static class Winner extends OneToMany {
        transient ValueState<Event> best;

        abstract long expires(Event auction);

        abstract Records.Pair result(Event auction, Event bid);

        @Override
        public void open(OpenContext context) {
            super.open(context);
            best = getRuntimeContext().getState(new ValueStateDescriptor<>("best", Event.TYPE));
        }

        @Override
        void arrived(Event auction, Context context) {
            context.timerService().registerEventTimeTimer(expires(auction));
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Records.Pair> out) throws Exception {
            Event bid = best.value();
            if (bid != null) out.collect(result(one.value(), bid));
            one.clear();
            best.clear();
        }
    }

    private static DataStream<Records.Pair> join(DataStream<Event> parts, OneToMany join) {
        return parts.keyBy(Event::key, Types.LONG).process(join, Records.PAIR);
    }

    private static Row with(Row row, Event.Auction it) {
        return row.text(it.item()).text(it.description()).number(it.initialBid()).number(it.reserve()).number(it.time())
                .number(it.expires()).number(it.seller()).number(it.category()).text(it.extra());
    }

    /** Query 3. */
    static DataStream<Records.Pair> localItems(DataStream<Event> events) {
        return join(StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Person it && (Arrays.equals(it.state(), CA) || Arrays.equals(it.state(), ID) || Arrays.equals(it.state(), OR))) {
                out.collect(new Event.Seller(it.key(), it.name(), it.city(), it.state()));
            }
            if (event instanceof Event.Auction it && it.category() == 10) out.collect(new Event.Listing(it.seller(), it.key()));
        }), new OneToMany() {
            @Override boolean isOne(Event event) { return event instanceof Event.Seller; }

            @Override
            void joined(Event one, Event listing, Collector<Records.Pair> out) {
                Event.Seller seller = (Event.Seller) one;
                out.collect(new Row().text(seller.name()).text(seller.city()).text(seller.state()).number(((Event.Listing) listing).auction()).done());
            }
        });
    }

    /** Query 4. */
    static DataStream<Records.Pair> categoryPrices(DataStream<Event> events) {
        return join(StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid it) out.collect(new Event.Offer(it.key(), it.price(), it.time()));
            else if (event instanceof Event.Auction it) out.collect(new Event.Lot(it.key(), it.time(), it.expires(), it.category()));
        }), new Winner() {
            @Override boolean isOne(Event event) { return event instanceof Event.Lot; }
            @Override long expires(Event lot) { return ((Event.Lot) lot).expires(); }
            @Override Records.Pair result(Event lot, Event offer) { return new Records.Pair(((Event.Lot) lot).category(), ((Event.Offer) offer).price()); }

            @Override
            void joined(Event one, Event other, Collector<Records.Pair> out) throws Exception {
                Event.Lot lot = (Event.Lot) one;
                Event.Offer offer = (Event.Offer) other;
                if (offer.time() < lot.time() || offer.time() > lot.expires()) return;
                if (!(best.value() instanceof Event.Offer old) || offer.price() > old.price()) best.update(offer);
            }
        }).keyBy(sale -> sale.first, Types.LONG).process(new Mean(), Records.PAIR);
    }

    private static final class Mean extends KeyedProcessFunction<Long, Records.Pair, Records.Pair> {
        private transient ValueState<Records.Pair> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("count and sum", Records.PAIR));
        }

        @Override
        public void processElement(Records.Pair sale, Context context, Collector<Records.Pair> out) throws Exception {
            Records.Pair old = state.value();
            Records.Pair total = old == null ? new Records.Pair(1, sale.second) : new Records.Pair(old.first + 1, old.second + sale.second);
            state.update(total);
            out.collect(new Row().number(sale.first).keyed().number(total.second / total.first).done());
        }
    }

    /** Query 9. */
    static DataStream<Records.Pair> winningBids(DataStream<Event> events) {
        return join(StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid it) out.collect(new Event.Bid(it.key(), it.bidder(), it.price(), Text.NONE, Text.NONE, it.time(), it.extra()));
            else if (event instanceof Event.Auction) out.collect(event);
        }), new Winner() {
            @Override boolean isOne(Event event) { return event instanceof Event.Auction; }
            @Override long expires(Event auction) { return ((Event.Auction) auction).expires(); }

            @Override
            void joined(Event one, Event other, Collector<Records.Pair> out) throws Exception {
                Event.Auction auction = (Event.Auction) one;
                Event.Bid bid = (Event.Bid) other;
                if (bid.time() < auction.time() || bid.time() > auction.expires()) return;
                if (!(best.value() instanceof Event.Bid old) || Reports.beats(bid, old)) best.update(bid);
            }

            @Override
            Records.Pair result(Event auction, Event winner) {
                Event.Bid bid = (Event.Bid) winner;
                return with(new Row().number(auction.key()), (Event.Auction) auction)
                        .number(bid.bidder()).number(bid.price()).number(bid.time()).text(bid.extra()).done();
            }
        });
    }

    /** Query 20. An auction of another category is kept without its texts, so that its bids do not wait. */
    static DataStream<Records.Pair> bidsWithAuctions(DataStream<Event> events) {
        return join(StreamQueries.parts(events, (event, out) -> {
            if (event instanceof Event.Bid) out.collect(event);
            else if (event instanceof Event.Auction it) out.collect(it.category() == 10 ? it : new Event.Listing(it.key(), 0));
        }), new OneToMany() {
            @Override boolean isOne(Event event) { return !(event instanceof Event.Bid); }

            @Override
            void joined(Event one, Event bid, Collector<Records.Pair> out) {
                if (one instanceof Event.Auction auction) out.collect(with(Reports.details(new Row().number(bid.key()), (Event.Bid) bid), auction).done());
            }
        });
    }
}
