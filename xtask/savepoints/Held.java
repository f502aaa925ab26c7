import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.*;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.runtime.state.*;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.BroadcastProcessFunction;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.util.Collector;

/** A job with every kind of state and every type. It writes down what it holds, as `holdpoint flink state` should. */
public final class Held {
  private static final Queue<String> LINES = new ConcurrentLinkedQueue<>();
  private static final int KEYS = Samples.TEXTS.length;
  private static final long FAR = 4_000_000_000_000L;

  static void make(Path folder, String backend, int keyGroups, boolean compressed, boolean inline) throws Exception {
    LINES.clear();
    try (Cluster cluster = new Cluster(2, "state.backend.type=" + backend, "pipeline.max-parallelism=" + keyGroups,
        "execution.checkpointing.snapshot-compression=" + compressed, "state.checkpoints.dir=" + Cluster.SCRATCH.toUri(),
        "state.storage.fs.memory-threshold=" + (inline ? "1mb" : "0"))) {
      // The heap back end describes only registered subclasses in a savepoint.
      if (backend.equals("hashmap")) {
        Object config = cluster.flink.getConfig();
        if (!Cluster.VERSION.startsWith("1.")) {
          config = config.getClass().getMethod("getSerializerConfig").invoke(config);
        }
        config.getClass().getMethod("registerPojoType", Class.class).invoke(config, Samples.Hub.class);
      }
      DataStream<Long> numbers = cluster.numbers(KEYS);
      numbers.keyBy(Held::text, Types.STRING).process(new Values()).uid("types").name("Every type");
      numbers.keyBy(number -> number - 2, Types.LONG).process(new Kinds()).uid("größen").name("Every kind");
      numbers.keyBy(number -> Tuple2.of(text(number), number.intValue()), Types.<Tuple2<String, Integer>>TUPLE(Types.STRING, Types.INT))
          .process(new Expiring()).uid("expiring");
      MapStateDescriptor<String, Samples.Trip> rules = new MapStateDescriptor<>("rules", Types.STRING, Types.POJO(Samples.Trip.class));
      numbers.rebalance().connect(numbers.broadcast(rules)).process(new Unkeyed(rules)).uid("unkeyed");
      WindowAssigner<Object, ?> seconds = Cluster.withDurations(TumblingEventTimeWindows.class, "of", Duration.ofSeconds(1));
      DataStream<Long> timed = numbers.assignTimestampsAndWatermarks(
          WatermarkStrategy.<Long>noWatermarks().withTimestampAssigner((number, none) -> number * 500 - 1000));
      timed.keyBy(number -> "é", Types.STRING).window(seconds).reduce(Long::sum).uid("windows");
      for (long first = 0; first < KEYS; first += 2) {
        Object window = Json.object("start", first * 500 - 1000, "end", first * 500);
        note("windows", "window-contents", "value", "é", 2 * first + 1, "window", window);
        note("windows", "_timer_state/event_window-timers", "timers", "é", List.of(first * 500 - 1), "window", window);
      }
      numbers.keyBy(number -> true, Types.BOOLEAN).countWindow(100).reduce(Long::sum).uid("counted");
      note("counted", "window-contents", "value", true, KEYS * (KEYS - 1) / 2);
      note("counted", "count", "value", true, KEYS);
      cluster.startAndCount();
      Cluster.keep(cluster.stop(), "*", folder.resolve("savepoint"));
    }
    Files.write(folder.resolve("held.jsonl"), LINES.stream().sorted().toList());
  }

  private static String text(long number) {
    return Samples.TEXTS[(int) number];
  }

  private static void note(String step, String state, String kind, Object key, Object value, Object... more) {
    Map<String, Object> line = Json.object("step", step, "state", state, "kind", kind, "key", key, "value", value);
    line.remove("key", null);
    line.putAll(Json.object(more));
    LINES.add(Json.of(line));
  }

  private static <K, V> Map<K, V> copy(Iterable<Map.Entry<K, V>> entries) {
    Map<K, V> map = new LinkedHashMap<>();
    entries.forEach(entry -> map.put(entry.getKey(), entry.getValue()));
    return map;
  }

  private static final class Values extends KeyedProcessFunction<String, Long, Long> {
    @Override
    @SuppressWarnings("unchecked")
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
      for (Samples.Sample sample : Samples.all()) {
        if (number < sample.values().length) {
          Object value = sample.values()[number.intValue()];
          note("types", sample.name(), "value", context.getCurrentKey(), value);
          getRuntimeContext().getState(new ValueStateDescriptor<>(sample.name(), (TypeInformation<Object>) sample.type())).update(value);
        }
      }
    }
  }

  private static final class Kinds extends KeyedProcessFunction<Long, Long, Long> {
    @Override
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
      RuntimeContext states = getRuntimeContext();
      long key = context.getCurrentKey();
      var list = states.getListState(new ListStateDescriptor<>("trips", Samples.Trip.class));
      var names = states.getMapState(new MapStateDescriptor<>("by name", Types.STRING, Types.STRING));
      var pairs = states.getMapState(new MapStateDescriptor<>("by number", Types.INT, Types.LIST(Types.STRING)));
      var most = states.getReducingState(new ReducingStateDescriptor<Long>("most", Math::max, Types.LONG));
      var mean = states.getAggregatingState(new AggregatingStateDescriptor<>("mean", new Mean(), Types.<Tuple2<Long, Long>>TUPLE(Types.LONG, Types.LONG)));
      for (int at = 0; at <= number; at++) {
        list.add(Samples.trip(at));
        names.put(text(at), at == 1 ? null : "#" + at);
        most.add(key * at);
        mean.add((long) at);
      }
      pairs.put(-1, List.of(text(number)));
      note("größen", "trips", "list", key, list.get());
      note("größen", "by name", "map", key, copy(names.entries()));
      note("größen", "by number", "map", key, copy(pairs.entries()));
      note("größen", "most", "value", key, most.get());
      note("größen", "mean", "value", key, mean.get());
      List<Long> times = List.of(-5L, 1357034400000L + number);
      times.forEach(context.timerService()::registerEventTimeTimer);
      note("größen", "_timer_state/event_user-timers", "timers", key, times);
      context.timerService().registerProcessingTimeTimer(FAR + number);
      note("größen", "_timer_state/processing_user-timers", "timers", key, List.of(FAR + number));
    }
  }

  /** Gives its accumulator as its result. */
  static final class Mean implements AggregateFunction<Long, Tuple2<Long, Long>, Tuple2<Long, Long>> {
    public Tuple2<Long, Long> createAccumulator() { return Tuple2.of(0L, 0L); }
    public Tuple2<Long, Long> add(Long value, Tuple2<Long, Long> sum) { return Tuple2.of(sum.f0 + 1, sum.f1 + value); }
    public Tuple2<Long, Long> getResult(Tuple2<Long, Long> sum) { return sum; }
    public Tuple2<Long, Long> merge(Tuple2<Long, Long> a, Tuple2<Long, Long> b) { return Tuple2.of(a.f0 + b.f0, a.f1 + b.f1); }
  }

  private static final class Expiring extends KeyedProcessFunction<Tuple2<String, Integer>, Long, Long> {
    private static <D extends StateDescriptor<?, ?>> D expiring(D descriptor) throws Exception {
      StateTtlConfig.Builder config = Cluster.withDurations(StateTtlConfig.class, "newBuilder", Duration.ofDays(1));
      descriptor.enableTimeToLive(config.build());
      return descriptor;
    }

    @Override
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
      RuntimeContext states = getRuntimeContext();
      long from = System.currentTimeMillis();
      var value = states.getState(expiring(new ValueStateDescriptor<>("trip", Samples.Trip.class)));
      var list = states.getListState(expiring(new ListStateDescriptor<>("names", Types.STRING)));
      var map = states.getMapState(expiring(new MapStateDescriptor<>("miles", Types.STRING, Types.LONG)));
      var sum = states.getReducingState(expiring(new ReducingStateDescriptor<Long>("sum", Long::sum, Types.LONG)));
      value.update(Samples.trip(number.intValue()));
      list.addAll(List.of("first", text(number)));
      map.put("out", number);
      map.put("back", -number);
      sum.add(number);
      Object key = context.getCurrentKey(), between = List.of(from, System.currentTimeMillis());
      note("expiring", "trip", "value", key, value.value(), "written_between", between);
      note("expiring", "names", "list", key, list.get(), "written_between", between);
      note("expiring", "miles", "map", key, copy(map.entries()), "written_between", between);
      note("expiring", "sum", "value", key, sum.get(), "written_between", between);
    }
  }

  private static final class Unkeyed extends BroadcastProcessFunction<Long, Long, Long> implements CheckpointedFunction {
    private final MapStateDescriptor<String, Samples.Trip> rules;
    private transient ListState<Samples.Trip> split;
    private transient ListState<String> union;

    Unkeyed(MapStateDescriptor<String, Samples.Trip> rules) {
      this.rules = rules;
      Map<String, Object> all = Json.object();
      for (int at = 0; at < KEYS; at++) {
        all.put(text(at), Samples.trip(at));
      }
      note("unkeyed", "rules", "operator", null, all);
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
      OperatorStateStore store = context.getOperatorStateStore();
      split = store.getListState(new ListStateDescriptor<>("split", Samples.Trip.class));
      union = store.getUnionListState(new ListStateDescriptor<>("union", Types.STRING));
      store.getListState(new ListStateDescriptor<>("empty", Types.INT));
      store.getBroadcastState(new MapStateDescriptor<>("no rules", Types.INT, Types.INT));
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) {}

    @Override
    public void processElement(Long number, ReadOnlyContext context, Collector<Long> out) throws Exception {
      split.add(Samples.trip(number.intValue()));
      union.add(text(number));
      note("unkeyed", "split", "operator", null, Samples.trip(number.intValue()));
      note("unkeyed", "union", "operator", null, text(number));
    }

    @Override
    public void processBroadcastElement(Long number, Context context, Collector<Long> out) throws Exception {
      context.getBroadcastState(rules).put(text(number), Samples.trip(number.intValue()));
    }
  }
}
