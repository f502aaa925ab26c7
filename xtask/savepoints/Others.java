import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.JoinFunction;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.state.api.*;
import org.apache.flink.state.api.functions.KeyedStateBootstrapFunction;
import org.apache.flink.streaming.api.datastream.*;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;

/** Savepoints that are neither a plain job's nor refused. Only for Flink 1.20. */
public final class Others {
  public static void main(String[] arguments) throws Exception {
    joins(Path.of(arguments[0], "joins-" + Cluster.VERSION));
    written(Path.of(arguments[0], "written-" + Cluster.VERSION));
  }

  /** Two joins of the number 7 and the text "#7", at time 7. */
  static void joins(Path folder) throws Exception {
    try (Cluster cluster = new Cluster(1)) {
      DataStream<Long> left = cluster.numbers(1).map(none -> 7L, Types.LONG)
          .assignTimestampsAndWatermarks(WatermarkStrategy.<Long>noWatermarks().withTimestampAssigner((number, none) -> number));
      DataStream<String> right = left.map(number -> "#" + number, Types.STRING);
      left.keyBy(number -> 0, Types.INT).intervalJoin(right.keyBy(text -> 0, Types.INT))
          .between(Duration.ZERO, Duration.ofSeconds(1)).process(new Nothing()).uid("interval");
      DataStream<Long> joined = left.join(right).where(number -> 0, Types.INT).equalTo(text -> 0, Types.INT)
          .window(TumblingEventTimeWindows.of(Duration.ofSeconds(1))).apply((JoinFunction<Long, String, Long>) (number, text) -> number, Types.LONG);
      joined.getTransformation().setUid("window");
      cluster.startAndCount();
      Cluster.keep(cluster.stop(), "*", folder);
    }
  }

  /** What the State Processor API writes: the squares of 1, 2 and 3. */
  static void written(Path folder) throws Exception {
    try (Cluster cluster = new Cluster(2, "state.storage.fs.memory-threshold=0")) {
      cluster.flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
      var squares = OperatorTransformation.bootstrapWith(cluster.flink.fromSequence(1, 3))
          .keyBy(number -> number, Types.LONG).transform(new Square());
      Path written = Cluster.SCRATCH.resolve("written-" + Cluster.VERSION);
      SavepointWriter.newSavepoint(cluster.flink, 128).withOperator(OperatorIdentifier.forUid("squares"), squares)
          .write(written.toUri().toString());
      cluster.start();
      cluster.finish();
      Cluster.keep(written, "*", folder);
    }
  }

  private static final class Nothing extends ProcessJoinFunction<Long, String, Long> {
    @Override
    public void processElement(Long number, String text, Context context, Collector<Long> out) {}
  }

  private static final class Square extends KeyedStateBootstrapFunction<Long, Long> {
    @Override
    public void processElement(Long number, Context context) throws Exception {
      getRuntimeContext().getState(new ValueStateDescriptor<>("square", Types.LONG)).update(number * number);
    }
  }
}
