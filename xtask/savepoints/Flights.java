import java.nio.file.*;
import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.*;
import org.apache.flink.connector.kafka.source.*;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.*;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Reads flights from Kafka: once half of them, and stops with a savepoint; and once all of them. */
public final class Flights {
  private static final int PARTITIONS = 3;
  private static final Duration LATENESS = Duration.ofHours(24);
  private static final Queue<String> OUTPUT = new ConcurrentLinkedQueue<>();
  private static final AtomicInteger SEEN = new AtomicInteger();

  public static class Flight {
    public long time;
    public String carrier, origin, dest;
    public int number, distance;
    public Integer delay;
  }

  public static class Totals {
    public long flights, miles;
    /** Null until a flight has left. */
    public Integer worstDelay;
  }

  static void make(Path folder, Path csv, String servers, String backend) throws Exception {
    List<String> rows = Files.readAllLines(csv);
    rows = rows.subList(1, rows.size());
    int half = rows.size() / 2;
    Map<String, Object> client = Map.of("bootstrap.servers", servers);
    try (Admin admin = Admin.create(client); var producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer())) {
      admin.createTopics(List.of(new NewTopic("flights", PARTITIONS, (short) 1))).all().get();
      send(producer, rows, 0, half);
      try (Cluster cluster = job(servers, backend, false)) {
        // The timer of the newest hour that the last watermark closes shows that this watermark has come.
        long closed = newestClosed(rows.subList(0, half));
        cluster.await(() -> SEEN.get() == half && OUTPUT.stream().anyMatch(line -> line.contains("\"hour\":" + closed)));
        Cluster.keep(cluster.stop(), "*", folder.resolve("savepoint"));
      }
      Files.write(folder.resolve("before.jsonl"), OUTPUT.stream().sorted().toList());
      send(producer, rows, half, rows.size());
      try (Cluster cluster = job(servers, backend, true)) {
        cluster.finish();
      }
      Files.write(folder.resolve("whole.jsonl"), OUTPUT.stream().sorted().toList());
      admin.deleteTopics(List.of("flights")).all().get();
    }
  }

  private static void send(Producer<String, String> producer, List<String> rows, int from, int to) throws Exception {
    List<Future<?>> sent = new ArrayList<>();
    for (int at = from; at < to; at++) {
      sent.add(producer.send(new ProducerRecord<>("flights", at % PARTITIONS, null, rows.get(at))));
    }
    for (Future<?> one : sent) {
      one.get();
    }
  }

  private static long newestClosed(List<String> rows) {
    long[] newest = new long[PARTITIONS];
    for (int at = 0; at < rows.size(); at++) {
      newest[at % PARTITIONS] = Math.max(newest[at % PARTITIONS], parse(rows.get(at)).time);
    }
    long watermark = Arrays.stream(newest).min().getAsLong() - LATENESS.toMillis() - 1;
    return rows.stream().mapToLong(row -> parse(row).time).filter(time -> time <= watermark).max().getAsLong();
  }

  private static Flight parse(String row) {
    String[] cells = row.split(",");
    Flight flight = new Flight();
    flight.delay = cells[5].equals("NA") ? null : Integer.valueOf(cells[5]);
    flight.carrier = cells[9];
    flight.number = Integer.parseInt(cells[10]);
    flight.origin = cells[12];
    flight.dest = cells[13];
    flight.distance = Integer.parseInt(cells[15]);
    flight.time = Instant.parse(cells[18]).toEpochMilli();
    return flight;
  }

  private static void emit(Object... fields) {
    OUTPUT.add(Json.of(Json.object(fields)));
  }

  private static Cluster job(String servers, String backend, boolean isBounded) throws Exception {
    OUTPUT.clear();
    SEEN.set(0);
    // With a reader for each partition, none is idle.
    Cluster cluster = new Cluster(PARTITIONS, "state.backend.type=" + backend, "state.checkpoints.dir=" + Cluster.SCRATCH.toUri());
    KafkaSourceBuilder<String> source = KafkaSource.<String>builder().setBootstrapServers(servers).setTopics("flights")
        .setStartingOffsets(OffsetsInitializer.earliest()).setValueOnlyDeserializer(new SimpleStringSchema())
        .setProperty("enable.metrics.push", "false");
    if (isBounded) {
      source.setBounded(OffsetsInitializer.latest());
    }
    var watermarks = WatermarkStrategy.<String>forBoundedOutOfOrderness(LATENESS).withTimestampAssigner((row, none) -> parse(row).time);
    DataStream<Flight> flights = cluster.flink.fromSource(source.build(), watermarks, "Flights").uid("flights").map(Flights::parse);
    flights.keyBy(flight -> flight.carrier, Types.STRING).process(new Carriers()).uid("carriers");

    WindowAssigner<Object, TimeWindow> hourly = Cluster.withDurations(TumblingEventTimeWindows.class, "of", Duration.ofHours(1));
    flights.keyBy(flight -> flight.origin, Types.STRING).window(hourly).aggregate(new Add(), new Hourly()).uid("hourly");

    WindowAssigner<Object, TimeWindow> sliding =
        Cluster.withDurations(SlidingEventTimeWindows.class, "of", Duration.ofHours(6), Duration.ofHours(2));
    flights.map(flight -> Tuple2.of(flight.carrier, (long) flight.distance), Types.<Tuple2<String, Long>>TUPLE(Types.STRING, Types.LONG))
        .keyBy(pair -> pair.f0, Types.STRING).window(sliding).reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1), new Sliding()).uid("sliding");

    WindowAssigner<Object, TimeWindow> quarters = Cluster.withDurations(TumblingEventTimeWindows.class, "of", Duration.ofHours(6));
    flights.map(flight -> Tuple2.of(flight.origin, flight.distance), Types.<Tuple2<String, Integer>>TUPLE(Types.STRING, Types.INT))
        .keyBy(pair -> pair.f0, Types.STRING).window(quarters).apply(new Median()).uid("medians");
    cluster.start();
    return cluster;
  }

  private static final class Carriers extends KeyedProcessFunction<String, Flight, Long> {
    private ListState<Tuple2<Long, Integer>> waiting() {
      return getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.<Tuple2<Long, Integer>>TUPLE(Types.LONG, Types.INT)));
    }

    @Override
    public void processElement(Flight flight, Context context, Collector<Long> out) throws Exception {
      if (flight.time <= context.timerService().currentWatermark()) {
        throw new IllegalStateException("a flight is late");
      }
      var count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
      var routes = getRuntimeContext().getMapState(new MapStateDescriptor<>("routes", Types.STRING, Types.LONG));
      count.update(count.value() == null ? 1 : count.value() + 1);
      routes.put(flight.dest, routes.contains(flight.dest) ? routes.get(flight.dest) + 1 : 1);
      if (count.value() % 10 == 0) {
        emit("step", "count", "key", flight.carrier, "count", count.value());
      }
      if (routes.get(flight.dest) % 5 == 0) {
        emit("step", "routes", "key", flight.carrier, "dest", flight.dest, "count", routes.get(flight.dest));
      }
      waiting().add(Tuple2.of(flight.time, flight.number));
      context.timerService().registerEventTimeTimer(flight.time);
      SEEN.incrementAndGet();
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<Long> out) throws Exception {
      List<Tuple2<Long, Integer>> later = new ArrayList<>();
      List<Integer> due = new ArrayList<>();
      for (Tuple2<Long, Integer> flight : waiting().get()) {
        if (flight.f0 == time) {
          due.add(flight.f1);
        } else {
          later.add(flight);
        }
      }
      waiting().update(later);
      emit("step", "timer", "key", context.getCurrentKey(), "hour", time, "flights", due.stream().sorted().toList());
    }
  }

  private static final class Add implements AggregateFunction<Flight, Totals, Totals> {
    public Totals createAccumulator() { return new Totals(); }
    public Totals getResult(Totals totals) { return totals; }
    public Totals merge(Totals a, Totals b) { throw new UnsupportedOperationException("tumbling windows never merge"); }

    public Totals add(Flight flight, Totals totals) {
      totals.flights += 1;
      totals.miles += flight.distance;
      if (flight.delay != null && (totals.worstDelay == null || flight.delay > totals.worstDelay)) {
        totals.worstDelay = flight.delay;
      }
      return totals;
    }
  }

  private static final class Hourly implements WindowFunction<Totals, Long, String, TimeWindow> {
    public void apply(String key, TimeWindow window, Iterable<Totals> one, Collector<Long> out) {
      Totals totals = one.iterator().next();
      emit("step", "hourly", "key", key, "start", window.getStart(), "flights", totals.flights, "miles", totals.miles, "worst_delay", totals.worstDelay);
    }
  }

  private static final class Sliding implements WindowFunction<Tuple2<String, Long>, Long, String, TimeWindow> {
    public void apply(String key, TimeWindow window, Iterable<Tuple2<String, Long>> one, Collector<Long> out) {
      emit("step", "sliding", "key", key, "start", window.getStart(), "miles", one.iterator().next().f1);
    }
  }

  private static final class Median implements WindowFunction<Tuple2<String, Integer>, Long, String, TimeWindow> {
    public void apply(String key, TimeWindow window, Iterable<Tuple2<String, Integer>> all, Collector<Long> out) {
      List<Integer> miles = new ArrayList<>();
      all.forEach(pair -> miles.add(pair.f1));
      Collections.sort(miles);
      emit("step", "medians", "key", key, "start", window.getStart(), "miles", miles.get(miles.size() / 2));
    }
  }
}
