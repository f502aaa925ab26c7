import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.flink.api.common.JobID;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.FileUtils;

/** Runs and times Nexmark's queries, each of which is written both for DataStream and in SQL. */
final class Nexmark {
    private static final List<String> QUERIES = IntStream.rangeClosed(0, 22).filter(query -> query != 6).mapToObj(Integer::toString).toList();
    /** Those whose state only grows, so that incremental checkpoints might make up for a slower back end. */
    private static final List<String> GROWING = List.of("3", "15", "16", "17", "18", "19", "20");
    private static final String TO_FILES = "10", BY_THE_CLOCK = "12";
    private static final Path OUTPUT = Path.of(System.getProperty("java.io.tmpdir"), "output");

    /** One query in one form: a job to warm the JVM, and then the one that is timed. */
    static void run(Peer peer) throws Exception {
        String query = peer.choice("query", QUERIES.toArray(String[]::new));
        String api = peer.choice("api", "datastream", "sql");
        String backend = peer.choice("backend", "hashmap", "rocksdb", "forst");
        int events = peer.number("events", 2_000_000, Site.ROUND);
        int warmEvents = peer.number("warm-events", events, 0);
        int parallelism = peer.number("parallelism", 2, 1);
        int interval = peer.number("interval-ms", 1000, 10);
        peer.noMoreOptions();
        if (events % Site.ROUND != 0) throw new Peer.UsageError("--events must be a multiple of " + Site.ROUND);

        try (Cluster cluster = new Cluster(peer, backend, parallelism, interval)) {
            cluster.finish(submit(cluster, query, api, warmEvents, 0));
            System.gc();
            answer(peer, "", cluster, query, api, events);
        }
        // What is left after the last event of these two is a commit, and a wait for the clock.
        long end = (query.equals(TO_FILES) || query.equals(BY_THE_CLOCK) ? Auctions.lastReadNanos : Tally.lastRowNanos).get();
        double seconds = (end - Auctions.firstReadNanos.get()) / 1e9;
        peer.put("job_s", seconds);
        peer.put("events_per_s", Math.round(events / seconds));
        peer.putProcessFigures();
    }

    /**
     * A short look, in one JVM, at every form but DataStream on the heap, to see which deserve a
     * whole run. Each query's SQL also runs to the end of a few events, for its result to be checked.
     */
    static void trials(Peer peer) throws Exception {
        List<String> queries = peer.choices("queries", QUERIES);
        int checkEvents = peer.number("check-events", 200_000, Site.ROUND);
        int trialMs = peer.number("trial-ms", 3000, 0);
        int parallelism = peer.number("parallelism", 2, 1);
        int interval = peer.number("interval-ms", 1000, 10);
        peer.noMoreOptions();

        try (Cluster cluster = new Cluster(peer, "hashmap", parallelism, interval)) {
            for (String query : queries) answer(peer, "q" + query + "_", cluster, query, "sql", checkEvents);
            if (trialMs == 0) return;
            for (String query : queries) peer.put("q" + query + "_sql_hashmap", trial(cluster, query, "sql", trialMs));
        }
        try (Cluster cluster = new Cluster(peer, "rocksdb", parallelism, interval)) {
            for (String query : queries.stream().filter(GROWING::contains).toList()) {
                for (String api : List.of("datastream", "sql")) {
                    peer.put("q" + query + "_" + api + "_rocksdb", trial(cluster, query, api, trialMs));
                }
            }
        }
    }

    /** The events read a second in the better half of the trial. */
    private static long trial(Cluster cluster, String query, String api, int trialMs) throws Exception {
        JobID job = submit(cluster, query, api, 1L << 40, 0);
        cluster.await(job, () -> Auctions.eventsRead.get() > 0);
        double best = 0;
        for (int half = 0; half < 2; half++) {
            long before = Auctions.eventsRead.get(), start = System.nanoTime();
            cluster.await(job, () -> Peer.millisSince(start) >= trialMs / 2.0);
            best = Math.max(best, (Auctions.eventsRead.get() - before) * 1e3 / Peer.millisSince(start));
        }
        cluster.cancel(job);
        return Math.round(best);
    }

    /** Runs a job to its end, and reports its rows and their checksum under names with this prefix. */
    private static void answer(Peer peer, String prefix, Cluster cluster, String query, String api, long events) throws Exception {
        // Flink drops the windows of processing time that are open when the input ends.
        long awaitedRows = query.equals(BY_THE_CLOCK) ? events / Site.ROUND * Site.BIDS_A_ROUND : 0;
        cluster.finish(submit(cluster, query, api, events, awaitedRows));
        if (query.equals(TO_FILES)) Tally.addLines(OUTPUT);
        Peer.check(Tally.rows.get() > 0, "query " + query + " gave no rows");
        peer.put(prefix + "rows", Tally.rows.get());
        peer.put(prefix + "checksum", Tally.checksum.get() >>> 12); // Few enough bits for any JSON reader.
    }

    private static JobID submit(Cluster cluster, String query, String api, long events, long awaitedRows) throws Exception {
        FileUtils.deleteDirectory(OUTPUT.toFile());
        Files.createDirectory(OUTPUT);
        Tally.reset();
        Auctions.reset(events, awaitedRows);
        StreamExecutionEnvironment env = cluster.environment();
        if (api.equals("sql")) SqlQueries.add(env, cluster.config, Integer.parseInt(query), OUTPUT);
        else StreamQueries.add(env, Integer.parseInt(query), OUTPUT);
        return cluster.submit(env);
    }
}
