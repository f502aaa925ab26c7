import java.io.IOException;
import java.lang.reflect.Method;
import java.net.URI;
import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.*;
import org.apache.flink.runtime.util.EnvironmentInformation;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;

/** One job in a Flink cluster of its own, in this JVM and on loopback. */
final class Cluster implements AutoCloseable {
  /** Such as "1.20". */
  static final String VERSION = EnvironmentInformation.getVersion().replaceAll("\\.\\d+$", "");
  static final Path SCRATCH = Path.of(System.getProperty("java.io.tmpdir"));
  private static final AtomicBoolean COUNTED = new AtomicBoolean();

  final StreamExecutionEnvironment flink;
  private final MiniCluster cluster;
  private JobID job;

  /** Each setting is KEY=VALUE. */
  Cluster(int parallelism, String... settings) throws Exception {
    Configuration all = Configuration.fromMap(Map.of(
        "restart-strategy.type", "none", "security.delegation.tokens.enabled", "false", "rest.bind-port", "0",
        "taskmanager.memory.network.min", "64m", "taskmanager.memory.network.max", "64m"));
    for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
        "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
      all.setString(key, "127.0.0.1");
    }
    for (String setting : settings) {
      all.setString(setting.split("=")[0], setting.split("=")[1]);
    }
    flink = StreamExecutionEnvironment.createLocalEnvironment(parallelism, all);
    cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
        .setConfiguration(all).setNumSlotsPerTaskManager(parallelism).build());
    cluster.start();
  }

  /** The numbers below `count`, from a source that then stays open. */
  DataStream<Long> numbers(long count) {
    COUNTED.set(false);
    return flink.fromSequence(0, Long.MAX_VALUE - 1).uid("numbers").setParallelism(1)
        .flatMap((Long number, Collector<Long> out) -> {
          if (number < count) {
            out.collect(number);
          } else {
            COUNTED.set(true);
            Thread.sleep(1);
          }
        }, Types.LONG).setParallelism(1);
  }

  void start() throws Exception {
    JobGraph graph = flink.getStreamGraph().getJobGraph();
    job = cluster.submitJob(graph).get().getJobID();
  }

  /** Starts the job, and waits until a snapshot would have all of its `numbers` before it. */
  void startAndCount() throws Exception {
    start();
    await(COUNTED::get);
  }

  /** Waits until `condition` holds and every task runs. */
  void await(BooleanSupplier condition) throws Exception {
    while (!condition.getAsBoolean() || !allTasksRun()) {
      if (cluster.getJobStatus(job).get().isGloballyTerminalState()) {
        finish();
        throw new IllegalStateException("the job ended early");
      }
      Thread.sleep(50);
    }
  }

  private boolean allTasksRun() throws Exception {
    for (var task : cluster.getExecutionGraph(job).get().getAllExecutionVertices()) {
      if (!task.getExecutionState().name().equals("RUNNING")) {
        return false;
      }
    }
    return cluster.getJobStatus(job).get().name().equals("RUNNING");
  }

  void finish() throws Exception {
    cluster.requestJobResult(job).get().toJobExecutionResult(Cluster.class.getClassLoader());
  }

  Path savepoint(SavepointFormatType format) throws Exception {
    return path(cluster.triggerSavepoint(job, SCRATCH.toUri().toString(), false, format).get());
  }

  Path checkpoint() throws Exception {
    return path(cluster.triggerCheckpoint(job).get());
  }

  Path stop() throws Exception {
    return path(cluster.stopWithSavepoint(job, SCRATCH.toUri().toString(), false, SavepointFormatType.CANONICAL).get());
  }

  private static Path path(String location) {
    return Path.of(URI.create(location).getPath());
  }

  /** Moves the files of a snapshot, or with `pattern` some of them. */
  static void keep(Path snapshot, String pattern, Path to) throws IOException {
    Files.createDirectories(to);
    try (var files = Files.newDirectoryStream(snapshot, pattern)) {
      for (Path file : files) {
        Files.move(file, to.resolve(file.getFileName()));
      }
    }
  }

  /** Calls a static method that takes `Duration`s, or in Flink 1.18 that version's own `Time`s. */
  @SuppressWarnings("unchecked")
  static <T> T withDurations(Class<?> owner, String name, Duration... durations) throws Exception {
    for (Method method : owner.getMethods()) {
      if (method.getName().equals(name) && method.getParameterCount() == durations.length
          && method.getParameterTypes()[0].getSimpleName().matches("Duration|Time")) {
        Class<?> type = method.getParameterTypes()[0];
        Object[] arguments = new Object[durations.length];
        for (int at = 0; at < durations.length; at++) {
          arguments[at] = type == Duration.class ? durations[at]
              : type.getMethod("milliseconds", long.class).invoke(null, durations[at].toMillis());
        }
        return (T) method.invoke(null, arguments);
      }
    }
    throw new NoSuchMethodException(name);
  }

  @Override
  public void close() throws Exception {
    if (job != null && !cluster.getJobStatus(job).get().isGloballyTerminalState()) {
      cluster.cancelJob(job).exceptionally(hasJustEnded -> null).get();
      cluster.requestJobResult(job).get();
    }
    cluster.close();
  }
}
