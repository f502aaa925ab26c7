import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.runtime.checkpoint.CompletedCheckpointStats;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/**
 * From a restart to the first record. Each key has a KiB that does not compress, and a timer in the far
 * future. One key in a hundred has another, which is due by the time of the restore.
 */
final class Restore {
    private enum Phase { CREATE, REMIND, VISIT }

    private static final int WORDS = 128;
    private static final long FAR_MS = 4_000_000_000_000L;
    private static final AtomicLong processed = new AtomicLong(), fired = new AtomicLong();
    /** When each subtask of the latest job finished its first record. */
    private static final ConcurrentHashMap<Integer, Long> firstNanos = new ConcurrentHashMap<>();
    private static volatile Phase phase = Phase.CREATE;
    private static volatile long dueAt;

    static void run(Peer peer) throws Exception {
        String backend = peer.choice("backend", "rocksdb", "forst");
        int keys = peer.number("keys", 100_000, 1000);
        peer.noMoreOptions();

        // The timer is pushed out of reach: the driver triggers every checkpoint.
        try (Cluster cluster = new Cluster(peer, backend, 3, TimeUnit.DAYS.toMillis(3650))) {
            cluster.set("execution.checkpointing.timeout", "1 h");
            cluster.set("execution.checkpointing.num-retained", 3);
            useBucket(cluster);
            JobID job = cluster.submit(build(cluster, keys, 2, backend));
            save(cluster, job, keys);
            phase = Phase.REMIND;
            dueAt = System.currentTimeMillis() + 8000 + keys / 40;
            long id = save(cluster, job, keys + keys / 100);
            CompletedCheckpointStats last = cluster.checkpoints(job).stream()
                    .filter(checkpoint -> checkpoint.getCheckpointId() == id).findFirst().orElseThrow();
            cluster.cancel(job);
            Peer.check(fired.get() == 0, "timers fired before the last checkpoint");
            peer.put("stored_bytes", last.getStateSize());
            Thread.sleep(Math.max(0, dueAt - System.currentTimeMillis()));

            phase = Phase.VISIT;
            cluster.set("execution.state-recovery.path", last.getExternalPath());
            // Only then does ForSt use the files where they are.
            cluster.set("execution.state-recovery.claim-mode", "CLAIM");
            Generator.allow(Long.MAX_VALUE);
            for (int parallelism : List.of(2, 3)) {
                System.gc();
                firstNanos.clear();
                fired.set(0);
                StreamExecutionEnvironment env = build(cluster, keys, parallelism, backend);
                long submitted = System.nanoTime();
                JobID restored = cluster.submit(env);
                cluster.await(restored, () -> firstNanos.size() == parallelism && fired.get() > 0);
                long latest = firstNanos.values().stream().max(Long::compare).orElseThrow();
                peer.put(parallelism == 2 ? "first_record_ms" : "rescaled_first_record_ms", (latest - submitted) / 1e6);
                cluster.cancel(restored);
            }
        }
        peer.putProcessFigures();
    }

    /** Points Flink at the server that the environment names, if it names one. */
    private static void useBucket(Cluster cluster) {
        String endpoint = System.getenv("AWS_ENDPOINT_URL");
        if (endpoint == null || !cluster.config.getString("execution.checkpointing.dir", "").startsWith("s3:")) return;
        cluster.set("s3.endpoint", endpoint);
        cluster.set("s3.path.style.access", true);
        cluster.set("s3.access-key", System.getenv("AWS_ACCESS_KEY_ID"));
        cluster.set("s3.secret-key", System.getenv("AWS_SECRET_ACCESS_KEY"));
        FileSystem.initialize(cluster.config, null);
    }

    private static long save(Cluster cluster, JobID job, long limit) throws Exception {
        Generator.allow(limit);
        cluster.await(job, () -> processed.get() >= limit);
        long id = cluster.mini.triggerCheckpoint(job, CheckpointType.CONFIGURED).get();
        // Lets the completion notice reach the tasks, so the next checkpoint builds on this one.
        Thread.sleep(500);
        return id;
    }

    private static StreamExecutionEnvironment build(Cluster cluster, int keys, int parallelism, String backend) {
        cluster.set("parallelism.default", parallelism);
        StreamExecutionEnvironment env = cluster.environment();
        KeyedStream<Records.Pair, Long> keyed = env
                .fromSource(new Generator(keys, parallelism, true), WatermarkStrategy.noWatermarks(), "generator", Records.PAIR)
                .uid("generator")
                .keyBy(record -> record.first, Types.LONG);
        if (backend.equals("forst")) keyed.enableAsyncState();
        keyed.process(backend.equals("forst") ? new Async() : new Sync(), Types.LONG)
                .uid("profiles")
                .sinkTo(new DiscardingSink<>());
        return env;
    }

    private abstract static class Step extends KeyedProcessFunction<Long, Records.Pair, Long> {
        private boolean started;

        abstract void create(byte[] profile) throws Exception;

        /** Reads the key's profile, writes it again, and then runs {@code done}. */
        abstract void visit(long key, Runnable done) throws Exception;

        /** The first word counts the visits. */
        static byte[] visited(long key, byte[] profile) {
            Peer.check(profile != null && ByteBuffer.wrap(profile).getLong(8 * WORDS) == Generator.mix(key * WORDS + WORDS - 1),
                    "a key has lost its state");
            ByteBuffer words = ByteBuffer.wrap(profile);
            return words.putLong(0, words.getLong(0) + 1).array();
        }

        @Override
        public void processElement(Records.Pair record, Context context, Collector<Long> out) throws Exception {
            long key = record.first;
            switch (phase) {
                case CREATE -> {
                    ByteBuffer words = ByteBuffer.allocate(8 + 8 * WORDS).putLong(0);
                    for (int word = 0; word < WORDS; word++) words.putLong(Generator.mix(key * WORDS + word));
                    create(words.array());
                    context.timerService().registerProcessingTimeTimer(FAR_MS + key);
                }
                case REMIND -> context.timerService().registerProcessingTimeTimer(dueAt);
                case VISIT -> visit(key, () -> {
                    if (!started) firstNanos.put(getRuntimeContext().getTaskInfo().getIndexOfThisSubtask(), System.nanoTime());
                    started = true;
                });
            }
            processed.incrementAndGet();
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<Long> out) throws Exception {
            visit(context.getCurrentKey(), fired::incrementAndGet);
        }
    }

    private static final class Sync extends Step {
        private transient ValueState<byte[]> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("profile", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override void create(byte[] profile) throws Exception { state.update(profile); }

        @Override
        void visit(long key, Runnable done) throws Exception {
            state.update(visited(key, state.value()));
            done.run();
        }
    }

    private static final class Async extends Step {
        private transient org.apache.flink.api.common.state.v2.ValueState<byte[]> state;

        @Override
        public void open(OpenContext context) {
            state = getRuntimeContext().getState(new org.apache.flink.api.common.state.v2.ValueStateDescriptor<>(
                    "profile", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override void create(byte[] profile) { state.asyncUpdate(profile); }

        @Override
        void visit(long key, Runnable done) {
            state.asyncValue().thenAccept(profile -> {
                state.asyncUpdate(visited(key, profile));
                done.run();
            });
        }
    }
}
