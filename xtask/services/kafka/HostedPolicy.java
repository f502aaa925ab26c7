import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a segment size, as hosted clusters do, for topics with "hosted" in their names. */
public final class HostedPolicy implements CreateTopicPolicy {
  @Override
  public void validate(RequestMetadata request) {
    if (request.topic().contains("hosted") && request.configs().containsKey("segment.bytes")) {
      throw new PolicyViolationException("segment.bytes may not be set here");
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
