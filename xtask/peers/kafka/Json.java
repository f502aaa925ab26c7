import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import java.io.IOException;
import java.io.UncheckedIOException;

/** The JSON that both peers read and write, with Jackson's streaming parser, its fastest way. */
public final class Json {
  private static final JsonFactory FACTORY = new JsonFactory();

  public static final class Event {
    public String user;
    public long amount;
  }

  public static Event parse(byte[] bytes) {
    Event event = new Event();
    try (JsonParser parser = FACTORY.createParser(bytes)) {
      parser.nextToken();
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (name) {
          case "user" -> event.user = parser.getText();
          case "amount" -> event.amount = parser.getLongValue();
          default -> parser.skipChildren();
        }
      }
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
    return event;
  }

  public static byte[] totals(String key, long count, long sum) {
    StringBuilder text = new StringBuilder(64).append("{\"key\":\"");
    JsonStringEncoder.getInstance().quoteAsString(key, text);
    return text.append("\",\"count\":").append(count).append(",\"sum\":").append(sum).append('}').toString().getBytes(UTF_8);
  }
}
