import java.nio.file.Path;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.state.hashmap.HashMapStateBackend;
import org.apache.flink.state.api.*;
import org.apache.flink.state.api.functions.KeyedStateReaderFunction;
import org.apache.flink.state.rocksdb.EmbeddedRocksDBStateBackend;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Makes a savepoint of 1 GB, and times the State Processor API on it. Only for Flink 2. */
public final class Large {
  private static final long KEYS = 8_000_000;
  private static final LongAdder READ = new LongAdder(), CENTS = new LongAdder();

  public static class Account {
    public long cents, lastSeen;
    public int orders;
    public String email, address;
  }

  /** `make FOLDER`, or `read FOLDER hashmap|rocksdb`. */
  public static void main(String[] arguments) throws Exception {
    try (Cluster cluster = new Cluster(2, "pipeline.object-reuse=true", "taskmanager.memory.managed.size=1g",
        "state.checkpoints.dir=" + Cluster.SCRATCH.toUri())) {
      if (arguments[0].equals("make")) {
        cluster.numbers(KEYS).keyBy(number -> "user-" + number, Types.STRING).process(new Fill()).uid("accounts");
        cluster.startAndCount();
        Cluster.keep(cluster.stop(), "*", Path.of(arguments[1]));
        return;
      }
      long start = System.nanoTime();
      cluster.flink.setRuntimeMode(RuntimeExecutionMode.BATCH);
      var backend = arguments[2].equals("rocksdb") ? new EmbeddedRocksDBStateBackend() : new HashMapStateBackend();
      SavepointReader.read(cluster.flink, arguments[1], backend).readKeyedState(OperatorIdentifier.forUid("accounts"), new Sum()).map(none -> none);
      cluster.start();
      cluster.finish();
      if (READ.sum() != KEYS || CENTS.sum() != KEYS * (KEYS - 1) / 2) {
        throw new IllegalStateException("read " + READ + " keys and " + CENTS + " cents");
      }
      System.out.println(Json.of(Json.object("keys", READ.sum(), "seconds", (System.nanoTime() - start) / 1e9)));
    }
  }

  private static final class Fill extends KeyedProcessFunction<String, Long, Long> {
    private transient ValueState<Account> state;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("account", Account.class));
    }

    @Override
    public void processElement(Long number, Context context, Collector<Long> out) throws Exception {
      Account account = new Account();
      account.cents = number;
      account.lastSeen = 1357034400000L + number * 7;
      account.orders = (int) (number % 1000);
      account.email = context.getCurrentKey() + "@example.com";
      account.address = Long.toString(number * 0x9e3779b97f4a7c15L >>> 1, 36) + " Hauptstraße, " + number % 99_991 + " Neustadt am Rübenberge";
      state.update(account);
    }
  }

  private static final class Sum extends KeyedStateReaderFunction<String, Long> {
    private transient ValueState<Account> state;

    @Override
    public void open(OpenContext context) {
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("account", Account.class));
    }

    @Override
    public void readKey(String key, Context context, Collector<Long> out) throws Exception {
      READ.increment();
      CENTS.add(state.value().cents);
    }
  }
}
