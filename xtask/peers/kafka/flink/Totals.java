import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.*;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.*;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink, in one JVM, with its state on the heap. */
public final class Totals {
  public static void main(String[] arguments) throws Exception {
    String servers = arguments[0], input = arguments[1], output = arguments[2], folder = arguments[3];
    Configuration settings = Configuration.fromMap(Map.of(
        "execution.checkpointing.interval", "1s", "execution.checkpointing.dir", "file://" + folder,
        "state.backend.type", "hashmap", "pipeline.object-reuse", "true", "restart-strategy.type", "none",
        "security.delegation.tokens.enabled", "false", "rest.bind-port", "0",
        "taskmanager.memory.network.min", "16m", "taskmanager.memory.network.max", "16m"));
    for (String key : new String[] {"rest.address", "rest.bind-address", "jobmanager.rpc.address",
        "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"}) {
      settings.setString(key, "127.0.0.1");
    }
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
    var source = KafkaSource.<Tuple2<String, Long>>builder()
        .setBootstrapServers(servers).setTopics(input).setGroupId(output)
        .setStartingOffsets(OffsetsInitializer.earliest()).setValueOnlyDeserializer(new Parse())
        .setProperty("isolation.level", "read_committed").setProperty("max.poll.records", "10000")
        .setProperty("enable.metrics.push", "false").build();
    KafkaRecordSerializationSchema<Tuple3<String, Long, Long>> write = (totals, context, time) ->
        new ProducerRecord<>(output, totals.f0.getBytes(UTF_8), Json.totals(totals.f0, totals.f1, totals.f2));
    var sink = KafkaSink.<Tuple3<String, Long, Long>>builder()
        .setBootstrapServers(servers).setRecordSerializer(write)
        .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix(output)
        .setProperty("transaction.timeout.ms", "60000").setProperty("batch.size", "262144")
        .setProperty("linger.ms", "100").setProperty("enable.metrics.push", "false").build();
    flink.fromSource(source, WatermarkStrategy.noWatermarks(), "events")
        .keyBy(event -> event.f0, Types.STRING).process(new Add()).sinkTo(sink);
    flink.execute();
  }

  private static final class Parse extends AbstractDeserializationSchema<Tuple2<String, Long>> {
    @Override
    public Tuple2<String, Long> deserialize(byte[] bytes) {
      Json.Event event = Json.parse(bytes);
      return Tuple2.of(event.user, event.amount);
    }
  }

  private static final class Add extends KeyedProcessFunction<String, Tuple2<String, Long>, Tuple3<String, Long, Long>> {
    private transient ValueState<long[]> state;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", long[].class));
    }

    @Override
    public void processElement(Tuple2<String, Long> event, Context context, Collector<Tuple3<String, Long, Long>> out)
        throws Exception {
      long[] totals = state.value();
      if (totals == null) {
        totals = new long[2];
      }
      totals[0] += 1;
      totals[1] += event.f1;
      state.update(totals);
      out.collect(Tuple3.of(event.f0, totals[0], totals[1]));
    }
  }
}
