import java.nio.ByteBuffer;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams. The input is keyed by user already, so it needs no topic for repartitioning. */
public final class Totals {
  public static void main(String[] arguments) {
    String servers = arguments[0], input = arguments[1], output = arguments[2], folder = arguments[3];
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(input, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .groupByKey()
        .aggregate(
            () -> new byte[16],
            (user, event, totals) -> {
              ByteBuffer old = ByteBuffer.wrap(totals);
              return ByteBuffer.allocate(16).putLong(old.getLong() + 1).putLong(old.getLong() + Json.parse(event).amount).array();
            },
            Materialized.<String, byte[]>as(Stores.inMemoryKeyValueStore("totals"))
                .withKeySerde(Serdes.String()).withValueSerde(Serdes.ByteArray()).withCachingDisabled())
        .toStream()
        .mapValues((user, totals) -> Json.totals(user, ByteBuffer.wrap(totals).getLong(0), ByteBuffer.wrap(totals).getLong(8)))
        .to(output, Produced.with(Serdes.String(), Serdes.ByteArray()));
    Map<String, Object> settings = Map.of(
        "application.id", output, "bootstrap.servers", servers, "state.dir", folder,
        "processing.guarantee", "exactly_once_v2", "commit.interval.ms", 1000,
        "producer.batch.size", 1 << 18, "consumer.max.poll.records", 10_000, "enable.metrics.push", false);
    new KafkaStreams(builder.build(), new StreamsConfig(settings)).start();
  }
}
