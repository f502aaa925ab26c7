import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.*;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.common.typeutils.*;
import org.apache.flink.api.common.typeutils.base.*;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.core.memory.*;
import org.apache.flink.runtime.state.*;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.Collector;

/** Jobs with what holdpoint cannot carry over. */
public final class Refused {
  /** A canonical savepoint, in which states that can be read lie between those that cannot. */
  static void savepoint(Path folder) throws Exception {
    try (Cluster cluster = new Cluster(1)) {
      DataStream<Long> numbers = cluster.numbers(3);
      numbers.keyBy(number -> number, Types.LONG).process(new Mixed()).uid("mixed");
      WindowAssigner<Object, ?> sessions = Cluster.withDurations(EventTimeSessionWindows.class, "withGap", Duration.ofSeconds(1));
      numbers.assignTimestampsAndWatermarks(WatermarkStrategy.<Long>noWatermarks().withTimestampAssigner((number, none) -> number))
          .keyBy(number -> 0, Types.INT).window(sessions).reduce(Long::sum).uid("sessions");
      for (String name : List.of("pending", "idle")) {
        var output = new org.apache.flink.core.fs.Path(Cluster.SCRATCH.resolve(name).toUri());
        numbers.filter(number -> name.equals("pending")).sinkTo(FileSink.forRowFormat(output, new SimpleStringEncoder<Long>())
            .withRollingPolicy(OnCheckpointRollingPolicy.build()).build()).uid(name);
      }
      StreamTableEnvironment tables = StreamTableEnvironment.create(cluster.flink);
      tables.createTemporaryView("numbers", numbers);
      tables.toChangelogStream(tables.sqlQuery("SELECT f0, COUNT(*) FROM numbers GROUP BY f0")).map(row -> 0);
      cluster.flink.enableCheckpointing(3_600_000).getCheckpointConfig().setMinPauseBetweenCheckpoints(3_600_000);
      cluster.startAndCount();
      Cluster.keep(cluster.savepoint(SavepointFormatType.CANONICAL), "*", folder);
    }
  }

  /** The `_metadata` of a snapshot that is not a canonical savepoint. */
  static void snapshot(Path folder, boolean isSavepoint, String... settings) throws Exception {
    List<String> all = new ArrayList<>(List.of("state.checkpoints.dir=" + Cluster.SCRATCH.toUri(), "state.storage.fs.memory-threshold=0",
        "execution.checkpointing.interval=1h", "execution.checkpointing.min-pause=1h", "taskmanager.memory.segment-size=4kb"));
    all.addAll(List.of(settings));
    boolean isUnaligned = all.contains("execution.checkpointing.unaligned.enabled=true");
    try (Cluster cluster = new Cluster(2, all.toArray(String[]::new))) {
      cluster.numbers(isUnaligned ? 1000 : 6).keyBy(number -> number, Types.LONG).reduce(Long::sum).uid("sums").map(sum -> {
        Thread.sleep(isUnaligned ? 50 : 0);
        return sum;
      });
      cluster.startAndCount();
      Cluster.keep(isSavepoint ? cluster.savepoint(SavepointFormatType.NATIVE) : cluster.checkpoint(), "_metadata", folder);
    }
  }

  public static class Visit {
    public long count;
    public BitSet days = new BitSet();
  }

  private static final class Mixed extends KeyedProcessFunction<Long, Long, Long> implements CheckpointedFunction {
    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
      OperatorStateStore store = context.getOperatorStateStore();
      store.getListState(new ListStateDescriptor<>("custom list", new Packed())).add(1L);
      store.getListState(new ListStateDescriptor<>("plain list", Types.LONG)).add(7L);
      store.getListState(new ListStateDescriptor<>("kryo list", BitSet.class)).add(new BitSet());
      store.getBroadcastState(new MapStateDescriptor<>("custom rules", new Packed(), LongSerializer.INSTANCE)).put(1L, 1L);
      store.getBroadcastState(new MapStateDescriptor<>("plain rules", Types.LONG, Types.LONG)).put(7L, 8L);
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) {}

    @Override
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
      var states = getRuntimeContext();
      states.getState(new ValueStateDescriptor<>("kryo", BitSet.class)).update(new BitSet());
      states.getState(new ValueStateDescriptor<>("kryo field", Visit.class)).update(new Visit());
      states.getState(new ValueStateDescriptor<>("custom", new Packed())).update(number);
      states.getMapState(new MapStateDescriptor<>("custom keys", new Packed(), LongSerializer.INSTANCE)).put(number, number);
      for (String name : List.of("plain", "plain, größer")) {
        states.getState(new ValueStateDescriptor<>(name, Types.LONG)).update(number * 10);
      }
    }
  }

  /** A serializer of a user's own. */
  public static final class Packed extends TypeSerializerSingleton<Long> {
    public boolean isImmutableType() { return true; }
    public Long createInstance() { return 0L; }
    public Long copy(Long from) { return from; }
    public Long copy(Long from, Long reuse) { return from; }
    public int getLength() { return 1; }
    public void serialize(Long value, DataOutputView out) throws IOException { out.writeByte(value.intValue()); }
    public Long deserialize(DataInputView in) throws IOException { return (long) in.readByte(); }
    public Long deserialize(Long reuse, DataInputView in) throws IOException { return deserialize(in); }
    public void copy(DataInputView in, DataOutputView out) throws IOException { out.write(in, 1); }
    public TypeSerializerSnapshot<Long> snapshotConfiguration() { return new PackedSnapshot(); }
  }

  public static final class PackedSnapshot extends SimpleTypeSerializerSnapshot<Long> {
    public PackedSnapshot() { super(Packed::new); }

    @Override
    public void writeSnapshot(DataOutputView out) throws IOException { out.writeUTF("settings of its own"); }
  }
}
