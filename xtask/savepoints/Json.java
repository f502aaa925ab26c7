import java.lang.reflect.*;
import java.math.*;
import java.nio.ByteBuffer;
import java.time.temporal.Temporal;
import java.util.*;
import java.util.stream.*;
import org.apache.avro.*;
import org.apache.avro.generic.*;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.types.*;

/** Java's objects as the JSON that docs/from-flink.md promises for them. */
final class Json {
  /** An object of names and values in turn. */
  static Map<String, Object> object(Object... fields) {
    Map<String, Object> object = new LinkedHashMap<>();
    for (int at = 0; at < fields.length; at += 2) {
      object.put((String) fields[at], fields[at + 1]);
    }
    return object;
  }

  static String of(Object value) {
    if (value == null || value instanceof Boolean) {
      return String.valueOf(value);
    } else if (value instanceof BigDecimal decimal) {
      return of(decimal.toPlainString());
    } else if (value instanceof Double || value instanceof Float) {
      return Double.isFinite(((Number) value).doubleValue()) ? value.toString() : of(value.toString());
    } else if (value instanceof CharSequence || value instanceof Character || value instanceof BigInteger
        || value instanceof Temporal || value instanceof GenericEnumSymbol) {
      return value.toString().chars()
          .mapToObj(c -> c < 32 || c == '"' || c == '\\' ? "\\u%04x".formatted(c) : String.valueOf((char) c))
          .collect(Collectors.joining("", "\"", "\""));
    } else if (value instanceof Number) {
      return value.toString();
    } else if (value instanceof Enum<?> constant) {
      return of(constant.name());
    } else if (value instanceof java.sql.Timestamp time) {
      return of(time.toInstant());
    } else if (value instanceof Date date) {
      return of(date.getTime());
    } else if (value instanceof byte[] bytes) {
      return list(bytes.length, at -> bytes[at] & 255);
    } else if (value instanceof ByteBuffer bytes) {
      return of(bytes.array());
    } else if (value instanceof GenericFixed fixed) {
      return of(fixed.bytes());
    } else if (value.getClass().isArray()) {
      return list(Array.getLength(value), at -> Array.get(value, at));
    } else if (value instanceof Iterable<?> items) {
      return StreamSupport.stream(items.spliterator(), false).map(Json::of).collect(Collectors.joining(",", "[", "]"));
    } else if (value instanceof Tuple tuple) {
      return list(tuple.getArity(), tuple::getField);
    } else if (value instanceof Either<?, ?> either) {
      return of(either.isLeft() ? object("Left", either.left()) : object("Right", either.right()));
    } else if (value instanceof Row row) {
      return row(row);
    } else if (value instanceof Map<?, ?> map) {
      return map(map);
    }
    return of(value instanceof GenericRecord record ? fields(record) : fields(value));
  }

  private static String list(int size, java.util.function.IntFunction<Object> item) {
    return of(IntStream.range(0, size).mapToObj(item).toList());
  }

  private static String map(Map<?, ?> map) {
    if (!map.keySet().stream().allMatch(key -> of(key).startsWith("\""))) {
      return of(map.entrySet().stream().map(pair -> Arrays.asList(pair.getKey(), pair.getValue())).toList());
    }
    return map.entrySet().stream().map(pair -> of(pair.getKey()) + ":" + of(pair.getValue()))
        .collect(Collectors.joining(",", "{", "}"));
  }

  private static String row(Row row) {
    Object fields = IntStream.range(0, row.getArity()).mapToObj(row::getField).toList();
    return of(row.getKind() == RowKind.INSERT ? fields : object("row_kind", row.getKind(), "row", fields));
  }

  private static Map<String, Object> fields(GenericRecord record) {
    Map<String, Object> fields = object();
    for (Schema.Field field : record.getSchema().getFields()) {
      Object value = record.get(field.pos());
      if (field.schema().getLogicalType() instanceof LogicalTypes.Decimal decimal) {
        byte[] bytes = value instanceof GenericFixed fixed ? fixed.bytes() : ((ByteBuffer) value).array();
        value = new BigDecimal(new BigInteger(bytes), decimal.getScale());
      }
      fields.put(field.name(), value);
    }
    return fields;
  }

  private static Map<String, Object> fields(Object pojo) {
    Map<String, Object> fields = object();
    for (Class<?> type = pojo.getClass(); type != Object.class; type = type.getSuperclass()) {
      for (Field field : type.getDeclaredFields()) {
        try {
          field.setAccessible(true);
          fields.put(field.getName(), field.get(pojo));
        } catch (IllegalAccessException error) {
          throw new IllegalStateException(error);
        }
      }
    }
    return fields;
  }
}
