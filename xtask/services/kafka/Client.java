import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.stream.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka's own clients, for tests in Rust. Each line of input is a command. Its answer is lines that
 * start with "=", and then "ok" or "failed: CAUSE". src/kafka/client.rs describes the commands.
 */
public final class Client {
  private final String servers;
  private final Admin admin;
  private final PrintStream out =
      new PrintStream(new BufferedOutputStream(System.out, 1 << 16), false, UTF_8);
  private KafkaProducer<String, String> staging;

  private Client(String servers) {
    this.servers = servers;
    admin = Admin.create(Map.of("bootstrap.servers", servers, "request.timeout.ms", "5000"));
  }

  public static void main(String[] arguments) throws IOException {
    Client client = new Client(arguments[0]);
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = in.readLine()) != null; client.out.flush()) {
      try {
        client.run(line.split("\t"));
        client.out.println("ok");
      } catch (Exception failure) {
        client.out.println("failed: " + failure.toString().replace('\n', ' '));
      }
    }
    System.exit(0);
  }

  private void run(String[] words) throws Exception {
    String name = words[1];
    List<String> rest = List.of(words).subList(2, words.length);
    switch (words[0]) {
      case "create" -> {
        Map<String, String> settings = new HashMap<>();
        rest.stream().skip(1).map(pair -> pair.split("=")).forEach(p -> settings.put(p[0], p[1]));
        NewTopic topic = new NewTopic(name, Optional.of(Integer.valueOf(rest.get(0))),
            Optional.of((short) admin.describeCluster().nodes().get().size()));
        admin.createTopics(List.of(topic.configs(settings))).all().get();
      }
      case "set" -> {
        var changes = rest.stream().map(pair -> pair.split("="))
            .map(p -> new AlterConfigOp(new ConfigEntry(p[0], p[1]), AlterConfigOp.OpType.SET)).toList();
        admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.TOPIC, name), changes)).all().get();
      }
      case "partitions" -> {
        for (TopicPartitionInfo partition : describe(name)) {
          int leader = partition.leader() == null ? -1 : partition.leader().id();
          say(leader + "\t" + partition.replicas().size() + "\t" + partition.isr().size());
        }
      }
      case "end" -> {
        var wanted = partitions(name).stream().collect(Collectors.toMap(p -> p, p -> OffsetSpec.latest()));
        var ends = admin.listOffsets(wanted, new ListOffsetsOptions(IsolationLevel.READ_COMMITTED));
        say(ends.all().get().values().stream().mapToLong(end -> end.offset()).sum());
      }
      case "transactions" -> {
        for (TransactionListing listing : admin.listTransactions().all().get()) {
          if (listing.transactionalId().contains(name)) {
            say(listing.state());
          }
        }
      }
      case "coordinator" -> say(admin.describeTransactions(List.of(name)).description(name).get().coordinatorId());
      case "user" -> {
        var credential = new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096);
        var user = new UserScramCredentialUpsertion(name, credential, rest.get(0));
        admin.alterUserScramCredentials(List.of(user)).all().get();
      }
      case "allow" -> {
        var bindings = rest.stream().map(permission -> binding(name, permission.split(" "))).toList();
        admin.createAcls(bindings).all().get();
      }
      case "stage" -> stage(name, Path.of(rest.get(0)));
      case "commit" -> {
        staging.commitTransaction();
        staging.close();
      }
      case "read" -> read(name);
      default -> throw new IllegalArgumentException("no command " + words[0]);
    }
  }

  private void say(Object line) {
    out.println("=" + line.toString().replace('\n', ' '));
  }

  private static AclBinding binding(String user, String[] words) {
    boolean isPrefix = words[2].endsWith("*");
    var resource = new ResourcePattern(ResourceType.valueOf(words[1]), words[2].replace("*", ""),
        isPrefix ? PatternType.PREFIXED : PatternType.LITERAL);
    var operation = AclOperation.valueOf(words[0]);
    return new AclBinding(resource, new AccessControlEntry("User:" + user, "*", operation, AclPermissionType.ALLOW));
  }

  private List<TopicPartitionInfo> describe(String topic) throws Exception {
    return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions();
  }

  private List<TopicPartition> partitions(String topic) throws Exception {
    return describe(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
  }

  private void stage(String topic, Path file) throws IOException {
    Map<String, Object> settings = Map.of("bootstrap.servers", servers, "transactional.id", "staging",
        "transaction.timeout.ms", 600_000, "batch.size", 1 << 18, "linger.ms", 50);
    staging = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    staging.initTransactions();
    staging.beginTransaction();
    try (Stream<String> lines = Files.lines(file)) {
      lines.forEach(line -> {
        int tab = line.indexOf('\t');
        staging.send(new ProducerRecord<>(topic, line.substring(0, tab), line.substring(tab + 1)));
      });
    }
    staging.flush();
  }

  /** Reads to the end of all records, so that it waits for any transaction that is still open. */
  private void read(String topic) throws Exception {
    var wanted = partitions(topic).stream().collect(Collectors.toMap(p -> p, p -> OffsetSpec.latest()));
    var ends = admin.listOffsets(wanted).all().get();
    Map<String, Object> settings = Map.of("bootstrap.servers", servers, "isolation.level", "read_committed",
        "fetch.max.wait.ms", 20, "max.poll.records", 10_000);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.assign(ends.keySet());
      consumer.seekToBeginning(ends.keySet());
      long deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos();
      while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p).offset())) {
        if (System.nanoTime() > deadline) {
          throw new IllegalStateException("a transaction stays open in " + topic);
        }
        for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(50))) {
          say(Objects.toString(record.key(), "") + "\t" + record.value());
        }
      }
    }
  }
}
