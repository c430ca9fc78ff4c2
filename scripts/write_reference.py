"""Writes the generated pages of the manual: write_reference.py PROGRAMS_FOLDER OUTPUT_FOLDER"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    ServiceDescriptorProto,
)

PROTOS = Path(__file__).resolve().parent.parent / "proto"
PACKAGE = ".orrery.v1."

COMMANDS_INTRODUCTION = """# Command reference

`make reference` writes this page from the programs' `--help`. A default is in brackets, and a command also takes the
options of the commands above it. [The command line](../cli.md) explains what all commands share.
"""
API_INTRODUCTION = """# API reference

`make reference` writes this page from `proto/orrery/v1/`. [The service](../service.md#the-api) explains how the calls
fit together.
"""


def read_protos() -> list[FileDescriptorProto]:
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", "--include_source_info", f"-o{out.name}"]
        subprocess.run([*protoc, *sorted(PROTOS.glob("orrery/v1/*.proto"))], check=True)
        return sorted(FileDescriptorSet.FromString(out.read()).file, key=lambda file: file.name)


def link(type_name: str) -> str:
    name = type_name.removeprefix(PACKAGE)
    return f"[{name}](#{name.lower()})" if type_name.startswith(PACKAGE) else name[1:]


def type_of(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    name = link(field.type_name) if field.type_name else FieldDescriptorProto.Type.Name(field.type)[5:].lower()
    if field.label == FieldDescriptorProto.LABEL_REPEATED:
        return f"list of {name}"
    if field.proto3_optional:
        return f"optional {name}"
    return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`" if field.HasField("oneof_index") else name


class Page:
    """One file's definitions. A path is protobuf's: field numbers and indices, from the file down."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        self._comments = {
            tuple(at.path): " ".join(at.leading_comments.split()) for at in file.source_code_info.location
        }

    def _section(self, name: str, path: tuple[int, ...], header: str, rows: list[str]) -> str:
        rows_field = 2  # A service's calls, a message's fields and an enum's values all have this number.
        text = f"\n### {name}\n\n{self._comments[path]}\n"
        if rows:
            text += f"\n| {header} | Meaning |\n|{'---|' * (header.count('|') + 2)}\n"
        for index, row in enumerate(rows):
            meaning = self._comments[(*path, rows_field, index)].replace("|", "\\|").replace("<", "&lt;")
            text += f"| {row} | {meaning} |\n"
        return text

    def _service(self, service: ServiceDescriptorProto, index: int) -> str:
        rows = [
            f"`{call.name}` | {'stream of ' * call.client_streaming}{link(call.input_type)} | "
            f"{'stream of ' * call.server_streaming}{link(call.output_type)}"
            for call in service.method
        ]
        path = (FileDescriptorProto.SERVICE_FIELD_NUMBER, index)
        return self._section(service.name, path, "Call | Takes | Gives", rows)

    def _message(self, message: DescriptorProto, index: int) -> str:
        rows = [f"`{field.name}` | {type_of(field, message)}" for field in message.field]
        return self._section(message.name, (FileDescriptorProto.MESSAGE_TYPE_FIELD_NUMBER, index), "Field | Type", rows)

    def _enum(self, enum: EnumDescriptorProto, index: int) -> str:
        rows = [f"`{value.name}`" for value in enum.value]
        return self._section(enum.name, (FileDescriptorProto.ENUM_TYPE_FIELD_NUMBER, index), "Value", rows)

    def sections(self) -> Iterator[str]:
        yield f"\n## {Path(self._file.name).name}\n"
        yield from (self._service(service, index) for index, service in enumerate(self._file.service))
        yield from (self._message(message, index) for index, message in enumerate(self._file.message_type))
        yield from (self._enum(enum, index) for index, enum in enumerate(self._file.enum_type))


def main() -> None:
    programs, output = map(Path, sys.argv[1:])
    output.mkdir(exist_ok=True)
    helps = [subprocess.check_output([programs / name, "__reference"], text=True) for name in ("orrery", "orreryd")]
    (output / "commands.md").write_text(COMMANDS_INTRODUCTION + "".join(helps))
    sections = [section for file in read_protos() for section in Page(file).sections()]
    (output / "api.md").write_text(API_INTRODUCTION + "".join(sections))


if __name__ == "__main__":
    main()
