"""Prints, in hexadecimal, the bytes that Confluent's serializers make of JSON Lines.

Usage: serialize.py REGISTRY_URL TOPIC avro SCHEMA
       serialize.py REGISTRY_URL TOPIC protobuf SCHEMA TYPE
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, json_format, message_factory


def protobuf_class(schema: str, name: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.proto").write_text(schema)
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I."]
        subprocess.run([*protoc, "-oset", "schema.proto"], cwd=folder, check=True)
        compiled = Path(folder, "set").read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(compiled).file
    outermost = message_factory.GetMessages(files).popitem()[1]
    pool: Any = outermost.DESCRIPTOR.file.pool
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def main() -> None:
    url, topic, kind, schema, *rest = sys.argv[1:]
    registry = SchemaRegistryClient({"url": url})
    context = SerializationContext(topic, MessageField.VALUE)
    settings = {"subject.name.strategy.type": "TOPIC"}
    records = [json.loads(line) for line in sys.stdin]
    serializer: Any
    if kind == "avro":
        serializer = AvroSerializer(registry, schema, conf=settings)
    else:
        message = protobuf_class(schema, rest[0])
        records = [json_format.ParseDict(record, message()) for record in records]
        known = {**settings, "auto.register.schemas": False}
        serializer = ProtobufSerializer(message, registry, known)
    for record in records:
        print(serializer(record, context).hex())


if __name__ == "__main__":
    main()
