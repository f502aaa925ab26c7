import java.nio.file.Path;

/** Makes this Flink's fixtures. Arguments: the folder for them, and the flights as CSV. */
public final class Make {
  public static void main(String[] arguments) throws Exception {
    Path folder = Path.of(arguments[0]);
    String version = Cluster.VERSION;
    boolean isOld = version.startsWith("1.");
    // Between them, Flink 1.20 and 2.3 have each back end with and without each of the other three choices.
    Held.make(folder.resolve("heap-" + version), "hashmap", isOld ? 128 : 300, !version.equals("1.20"), isOld);
    if (!version.equals("1.20") && !version.equals("2.3")) {
      return;
    }
    Held.make(folder.resolve("rocksdb-" + version), "rocksdb", isOld ? 300 : 128, isOld, !isOld);
    Flights.make(folder.resolve("flights-" + version), Path.of(arguments[1]), System.getenv("HOLDPOINT_TEST_KAFKA"), isOld ? "rocksdb" : "hashmap");

    Path refused = folder.resolve("refused-" + version);
    Refused.savepoint(refused.resolve("savepoint"));
    Refused.snapshot(refused.resolve("heap"), false, "state.storage.fs.memory-threshold=1mb");
    Refused.snapshot(refused.resolve("native"), true, "state.backend.type=rocksdb");
    Refused.snapshot(refused.resolve("incremental"), false, "state.backend.type=rocksdb", "execution.checkpointing.incremental=true");
    Refused.snapshot(refused.resolve("unaligned"), false, "execution.checkpointing.unaligned.enabled=true");
    Refused.snapshot(refused.resolve("merged"), false, "execution.checkpointing.file-merging.enabled=true",
        "execution.checkpointing.unaligned.enabled=true");
    Refused.snapshot(refused.resolve("changelog"), false, "state.changelog.enabled=true", "state.changelog.storage=filesystem",
        "state.changelog.dstl.dfs.base-path=" + Cluster.SCRATCH.toUri());
  }
}
