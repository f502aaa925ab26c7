"""DuckDB, pyarrow and Polars, as writers and readers of Parquet and as a reference.

write-samples FOLDER         files of many types from each writer, and their values as text
check-flights URL CSV        reads hourly partitions on S3, and compares them with the CSV
query-flights CSV SQL        prints the rows of a query of the table `flights`, as JSON
query SQL                    prints the rows of any query, as JSON
convert JSONL FILE           the benchmark's events, as CSV or Parquet
aggregate FILE FOLDER        the benchmark's job; prints its seconds
"""

import csv
import json
import os
import random
import sys
import time
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
import pyarrow.dataset as ds  # type: ignore[import-untyped, unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]
from pyarrow import fs  # type: ignore[import-untyped, unused-ignore]

# Each column's type, its values, and how holdpoint must spell them.
WIDE = "12345678901234567890123456789.000000001"
COLUMNS: dict[str, tuple[Any, list[Any], list[str]]] = {
    "text": (pa.string(), ["NA", "", " é\n"], ["NA", "", " é\n"]),
    "big": (pa.int64(), [2**63 - 1, -(2**63), 0], [str(2**63 - 1), str(-(2**63)), "0"]),
    "unsigned": (pa.uint64(), [2**64 - 1, 1, 0], [str(2**64 - 1), "1", "0"]),
    "price": (
        pa.decimal128(9, 3),
        [Decimal("-0.005"), Decimal("1.234"), Decimal(100)],
        ["-0.005", "1.234", "100"],
    ),
    "wide": (
        pa.decimal128(38, 9),
        [Decimal(WIDE), Decimal(0), Decimal("-1.5")],
        [WIDE, "0", "-1.5"],
    ),
    "ratio": (
        pa.float64(),
        [0.1 + 0.2, -1.0, 1e-7],
        ["0.30000000000000004", "-1", "0.0000001"],
    ),
    "flag": (pa.bool_(), [True, False, True], ["true", "false"]),
    "day": (
        pa.date32(),
        [date(1, 1, 1), date(1969, 12, 31), date(9999, 12, 31)],
        ["0001-01-01", "1969-12-31", "9999-12-31"],
    ),
    "at": (
        pa.timestamp("us"),
        [
            datetime(1500, 1, 1),
            datetime(1969, 12, 31, 23, 59, 59, 999999),
            datetime(9999, 1, 1),
        ],
        ["1500-01-01T00:00:00", "1969-12-31T23:59:59.999999", "9999-01-01T00:00:00"],
    ),
    "inner": (
        pa.struct([("id", pa.int8())]),
        [{"id": 1}, {"id": None}, {"id": -8}],
        ["1", "-8"],
    ),
    "tags": (pa.list_(pa.string()), [["a"], [], ["b", None]], []),
}


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})


def write_samples(folder: Path) -> None:
    import polars

    types, expected = folder / "types", folder / "expected"
    types.mkdir()
    expected.mkdir()
    for name, (_, _, texts) in COLUMNS.items():
        path = expected / ("inner.id" if name == "inner" else name)
        path.write_text("|".join(sorted([*texts, "(null)"])), encoding="utf-8")
    table = pa.table(
        {
            name: pa.array([*values, None], kind)
            for name, (kind, values, _) in COLUMNS.items()
        }
    )
    for codec in ["snappy", "brotli", "lz4"]:
        pq.write_table(
            table, types / f"pyarrow-{codec}", compression=codec, row_group_size=3
        )
    pq.write_table(
        table,
        types / "pyarrow-v2",
        compression="zstd",
        data_page_version="2.0",
        use_dictionary=False,
    )
    pq.write_table(
        table,
        types / "pyarrow-int96",
        compression="gzip",
        use_deprecated_int96_timestamps=True,
    )
    for version in ["V1", "V2"]:
        copy = f"COPY sample TO ? (FORMAT parquet, PARQUET_VERSION {version})"
        connect().register("sample", table).execute(
            copy, [str(types / f"duckdb-{version}")]
        )
    frame = polars.DataFrame(table)
    frame.write_parquet(types / "polars")
    frame.with_columns(polars.col("text").cast(polars.Categorical)).write_parquet(
        types / "polars-categorical"
    )

    # Over 1 MiB for each of three workers, so that they share it.
    dice, count = random.Random(1), 21_000
    noise = [dice.randbytes(200) for _ in range(count)]
    groups = pa.table(
        {"k": [row % 7 for row in range(count)], "v": [1] * count, "noise": noise}
    )
    pq.write_table(groups, folder / "groups.parquet", row_group_size=2500)

    damaged = folder / "damaged.parquet"
    pq.write_table(
        groups.drop_columns("noise"),
        damaged,
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    content = bytearray(damaged.read_bytes())
    content[1000] ^= 1
    damaged.write_bytes(content)


def check_flights(url: str, flights: Path) -> None:
    counts: Counter[tuple[str, datetime]] = Counter()
    sums: dict[tuple[str, datetime], Decimal] = {}
    with flights.open() as file:
        for row in csv.DictReader(file):
            window = (row["carrier"], datetime.fromisoformat(row["time_hour"]))
            counts[window] += 1
            if row["dep_delay"] != "NA":
                sums[window] = sums.get(window, Decimal()) + Decimal(row["dep_delay"])

    def compare(reader: str, rows: list[Any]) -> None:
        """Each window has one update for each of its flights, and the last has its sum."""
        seen = set()
        for key, start_ms, count, total, day, hour in rows:
            start = datetime.fromisoformat(f"{day}T{int(hour):02}:00Z")
            assert start.timestamp() * 1000 == start_ms, (day, hour, start_ms)
            assert 1 <= count <= counts[key, start], (key, start, count)
            assert count < counts[key, start] or total == sums.get((key, start)), (
                key,
                start,
                total,
            )
            seen.add((key, start, count))
        assert len(seen) == len(rows) == counts.total(), (len(seen), len(rows))
        print(reader, len(rows))

    s3 = fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        access_key=os.environ["AWS_ACCESS_KEY_ID"],
        secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        region=os.environ["AWS_REGION"],
    )
    prefix = url.removeprefix("s3://")
    dataset = ds.dataset(prefix, filesystem=s3, partitioning="hive")
    table = dataset.to_table()
    kinds = ["string", "timestamp[ms, tz=UTC]", "int64", "decimal128(38, 18)"]
    assert [str(kind) for kind in table.schema.types[:4]] == kinds, table.schema
    table = table.set_column(1, "start", table["window_start"].cast(pa.int64()))
    compare("pyarrow", [tuple(row.values()) for row in table.to_pylist()])

    # DuckDB would fetch its extension for S3 from the internet, so it gets a copy of the objects.
    copy = flights.with_name("copy")
    for path in dataset.files:
        local = copy / path.removeprefix(f"{prefix}/")
        local.parent.mkdir(parents=True, exist_ok=True)
        local.write_bytes(s3.open_input_stream(path).read())
    read = connect().read_parquet(f"{copy}/*/*/*.parquet", hive_partitioning=True)
    kinds = ["VARCHAR", "TIMESTAMP WITH TIME ZONE", "BIGINT", "DECIMAL(38,18)"]
    assert [str(kind) for kind in read.types[:4]] == kinds, read.types
    compare(
        "duckdb",
        read.select("key, epoch_ms(window_start), count, sum, date, hour").fetchall(),
    )


def query_flights(flights: str, sql: str) -> None:
    database = connect()
    database.execute("SET TimeZone = 'UTC'")
    database.execute("CREATE MACRO utc(t) AS strftime(t, '%Y-%m-%dT%H:%M:%SZ')")
    database.execute(
        "CREATE TABLE flights AS FROM read_csv(?, nullstr = 'NA')", [flights]
    )
    result = database.sql(sql)
    for row in result.fetchall():
        print(json.dumps(dict(zip(result.columns, row, strict=True))))


def convert(events: str, file: str) -> None:
    read = connect().read_json(events)
    (read.write_csv if file.endswith(".csv") else read.write_parquet)(file)


def aggregate(file: str, folder: Path) -> None:
    folder.mkdir()
    database = connect()
    # With the columns given, DuckDB spends no time on finding them.
    columns = {"ts": "BIGINT", "user": "VARCHAR", "amount": "BIGINT"}
    began = time.perf_counter()
    match Path(file).suffix:
        case ".csv":
            events = database.read_csv(file, columns=columns, header=True)
        case ".jsonl":
            events = database.read_json(
                file, columns=columns, format="newline_delimited"
            )
        case _:
            events = database.read_parquet(file)
    events.create_view("events")
    totals = "SELECT user AS key, count(*) AS count, sum(amount) AS sum FROM events GROUP BY ALL"
    database.execute(
        f"COPY ({totals}) TO ? (FORMAT json)", [str(folder / "totals.jsonl")]
    )
    print(json.dumps({"job_s": time.perf_counter() - began}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write-samples", folder]:
            write_samples(Path(folder))
        case ["check-flights", url, flights]:
            check_flights(url, Path(flights))
        case ["query-flights", flights, sql]:
            query_flights(flights, sql)
        case ["query", sql]:
            print(json.dumps(connect().sql(sql).fetchall()))
        case ["convert", events, file]:
            convert(events, file)
        case ["aggregate", file, folder]:
            aggregate(file, Path(folder))
        case _:
            sys.exit(__doc__)
