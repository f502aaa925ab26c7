import java.math.*;
import java.nio.ByteBuffer;
import java.time.*;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.flink.api.common.typeinfo.*;
import org.apache.flink.api.java.tuple.*;
import org.apache.flink.formats.avro.typeutils.GenericRecordAvroTypeInfo;
import org.apache.flink.types.*;

/** Values of every type that holdpoint reads. */
public final class Samples {
  record Sample(String name, TypeInformation<?> type, Object... values) {}

  public enum Status { ON_TIME, LATE, ÜBERFÄLLIG }

  public static class Airport {
    public String code;
    public Integer gates;
  }

  public static class Hub extends Airport {
    public String alliance;
  }

  public static class Trip {
    public String traveller;
    public long miles;
    public Double fare;
    public Status status;
    public Airport from;
    public BigDecimal tax;
    public int[] seats;
  }

  public static class Basket {
    public List<String> items;
    public Map<String, Long> counts;
    public Set<Integer> aisles;
  }

  public record Point(int x, String label) {}

  static final String[] TEXTS = {"UA", "", "Zürich", "東京", "🛫 \u0000\n\"", "x".repeat(200)};

  private static final Schema BOOKING = new Schema.Parser().parse("""
      {"type": "record", "name": "Booking", "namespace": "test", "fields": [
        {"name": "id", "type": "long"}, {"name": "seats", "type": "int"}, {"name": "paid", "type": "boolean"},
        {"name": "weight", "type": "float"}, {"name": "fare", "type": "double"},
        {"name": "name", "type": ["null", "string"]}, {"name": "photo", "type": "bytes"},
        {"name": "cabin", "type": {"type": "enum", "name": "Cabin", "symbols": ["FIRST", "COACH"]}},
        {"name": "code", "type": {"type": "fixed", "name": "Code", "size": 2}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "legs", "type": {"type": "array", "items": "int"}},
        {"name": "extras", "type": {"type": "map", "values": ["long", "string", "Cabin"]}},
        {"name": "before", "type": ["null", "test.Booking"]}]}""");

  static Airport airport(String code, Integer gates) {
    Airport airport = new Airport();
    airport.code = code;
    airport.gates = gates;
    return airport;
  }

  /** Every third has nothing but nulls. */
  static Trip trip(int number) {
    Trip trip = new Trip();
    trip.miles = number * 1000L;
    if (number % 3 != 1) {
      trip.traveller = TEXTS[number % TEXTS.length];
      trip.fare = number + 0.25;
      trip.status = Status.values()[number % 3];
      trip.from = airport("EWR", number == 0 ? null : number);
      trip.tax = BigDecimal.valueOf(number * 101L, 2);
      trip.seats = new int[] {number, -1};
    }
    return trip;
  }

  private static GenericRecord booking(int number, GenericRecord before) {
    GenericRecord booking = new GenericData.Record(BOOKING);
    Object cabin = new GenericData.EnumSymbol(BOOKING.getField("cabin").schema(), number == 0 ? "FIRST" : "COACH");
    Object[] values = {
      -5_000_000_000L * number, number, number > 0, 1.5f, -0.1, number == 0 ? null : "Zoë 🛫",
      ByteBuffer.wrap(new byte[] {0, -1}), cabin, new GenericData.Fixed(BOOKING.getField("code").schema(), new byte[] {7, -7}),
      ByteBuffer.wrap(BigInteger.valueOf(-12345L * number).toByteArray()), 1357034400000L,
      Collections.nCopies(number * 130, 3), number == 0 ? Map.of() : Json.object("bags", 2L, "méal", "veg", "up", cabin), before};
    for (int at = 0; at < values.length; at++) {
      booking.put(at, values[at]);
    }
    return booking;
  }

  static List<Sample> all() {
    Hub hub = new Hub();
    hub.code = "FRA";
    hub.alliance = "Star";
    TypeInformation<?>[] nine = Collections.nCopies(9, Types.INT).toArray(TypeInformation<?>[]::new);
    List<Sample> all = new ArrayList<>(List.of(
        new Sample("boolean", Types.BOOLEAN, true, false),
        new Sample("byte", Types.BYTE, Byte.MIN_VALUE, Byte.MAX_VALUE),
        new Sample("short", Types.SHORT, Short.MIN_VALUE, (short) 300),
        new Sample("int", Types.INT, Integer.MIN_VALUE, 70_000),
        new Sample("long", Types.LONG, Long.MIN_VALUE, Long.MAX_VALUE, 0L),
        new Sample("float", Types.FLOAT, 0.1f, Float.NEGATIVE_INFINITY),
        new Sample("double", Types.DOUBLE, -0.1, 1e300, Double.NaN),
        new Sample("char", Types.CHAR, 'a', '東'),
        new Sample("text, größer 🛫", Types.STRING, (Object[]) TEXTS),
        new Sample("long text", Types.STRING, "ab".repeat(35_000)),
        new Sample("bytes", Types.PRIMITIVE_ARRAY(Types.BYTE), new byte[] {0, -1, 127}, new byte[0]),
        new Sample("booleans", Types.PRIMITIVE_ARRAY(Types.BOOLEAN), new boolean[] {true, false}),
        new Sample("shorts", Types.PRIMITIVE_ARRAY(Types.SHORT), new short[] {-2}),
        new Sample("chars", Types.PRIMITIVE_ARRAY(Types.CHAR), new char[] {'é'}),
        new Sample("longs", Types.PRIMITIVE_ARRAY(Types.LONG), new long[] {1, -1}),
        new Sample("floats", Types.PRIMITIVE_ARRAY(Types.FLOAT), new float[] {2.5f}),
        new Sample("doubles", Types.PRIMITIVE_ARRAY(Types.DOUBLE), new double[] {2.5}),
        new Sample("strings", BasicArrayTypeInfo.STRING_ARRAY_TYPE_INFO, (Object) new String[] {"é", null}),
        new Sample("objects", Types.OBJECT_ARRAY(Types.POJO(Airport.class)), (Object) new Airport[] {null, airport("JFK", 3)}),
        new Sample("enum", Types.ENUM(Status.class), (Object[]) Status.values()),
        new Sample("decimal", Types.BIG_DEC, BigDecimal.ZERO, BigDecimal.ONE, BigDecimal.TEN, new BigDecimal("-0.0050"),
            new BigDecimal("1.2E+5"), new BigDecimal("123456789012345678901234567890123456789012.5")),
        new Sample("small decimal", Types.BIG_DEC, new BigDecimal("0.00"), new BigDecimal("0.01"), new BigDecimal("1.0")),
        new Sample("big integer", Types.BIG_INT, BigInteger.ZERO, BigInteger.TEN, BigInteger.TWO.pow(130).negate()),
        new Sample("instant", Types.INSTANT, Instant.parse("2013-01-01T10:00:00Z"), Instant.ofEpochMilli(-1), Instant.MAX, Instant.MIN),
        new Sample("local date", Types.LOCAL_DATE, LocalDate.of(2012, 2, 29)),
        new Sample("local time", Types.LOCAL_TIME, LocalTime.of(5, 17, 9, 123_456_000)),
        new Sample("local date and time", Types.LOCAL_DATE_TIME, LocalDateTime.of(2013, 12, 31, 23, 59, 1)),
        new Sample("date", BasicTypeInfo.DATE_TYPE_INFO, new Date(1357034400000L)),
        new Sample("sql times", Types.TUPLE(Types.SQL_DATE, Types.SQL_TIME, Types.SQL_TIMESTAMP), Tuple3.of(
            new java.sql.Date(86_400_000), new java.sql.Time(1000), java.sql.Timestamp.from(Instant.ofEpochSecond(-9, 123_456_789)))),
        new Sample("nulls", Types.TUPLE(Types.STRING, Types.BIG_DEC, Types.INSTANT, Types.LOCAL_DATE, Types.LOCAL_TIME,
            Types.LOCAL_DATE_TIME, Types.SQL_TIMESTAMP, BasicTypeInfo.DATE_TYPE_INFO, Types.POJO(Airport.class)), new Tuple9<>()),
        new Sample("tuple", Types.TUPLE(Types.STRING, Types.TUPLE(Types.LONG, Types.DOUBLE)), Tuple2.of("é", Tuple2.of(1L, 2.5))),
        new Sample("row", Types.ROW(nine), Row.of(1, null, 3, 4, null, 6, 7, null, 9),
            Row.ofKind(RowKind.DELETE, null, 2, 3, 4, 5, 6, 7, 8, null)),
        new Sample("named row", Types.ROW_NAMED(new String[] {"city", "Größe"}, Types.STRING, Types.LONG),
            Row.of("Zürich", 400_000L)),
        new Sample("list", Types.LIST(Types.LIST(Types.INT)), List.of(List.of(1, 2), List.of()), List.of()),
        new Sample("map", Types.MAP(Types.STRING, Types.LONG), Json.object("é", 1L, "none", null), Map.of()),
        new Sample("map of numbers", Types.MAP(Types.INT, Types.STRING), Map.of(7, "seven")),
        new Sample("either", Types.EITHER(Types.INT, Types.STRING), Either.Left(1), Either.Right("é")),
        new Sample("pojo", Types.POJO(Trip.class), trip(0), trip(1), trip(2)),
        new Sample("subclass", Types.POJO(Airport.class), hub, airport("LGA", 1)),
        new Sample("avro", new GenericRecordAvroTypeInfo(BOOKING), booking(0, null), booking(1, booking(0, null)))));
    if (!Cluster.VERSION.equals("1.18")) {
      all.add(new Sample("record", Types.POJO(Point.class), new Point(1, "é"), new Point(-1, null)));
    }
    // Flink 1 leaves a POJO's collections to Kryo.
    if (!Cluster.VERSION.startsWith("1.")) {
      Basket basket = new Basket();
      basket.items = Arrays.asList("é", null);
      basket.counts = Collections.singletonMap("none", null);
      basket.aisles = Set.of(4);
      all.add(new Sample("collections", Types.POJO(Basket.class), basket, new Basket()));
    }
    return all;
  }
}
