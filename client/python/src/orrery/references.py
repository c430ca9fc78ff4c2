"""Finds the files that a simulation's configuration names, such as TOPOLOGY_FILE.

Judging the syntax is the server's business, so these are scans. It also reports a path that is not found here.
"""

import os
import re
from pathlib import Path

from orrery import v1
from orrery.inputs import file, files_with_prefix
from orrery.text import decode

_JSON_STRING = r'"((?:[^"\\]|\\.)*)"'
_YAML_VALUE = r"""\d["']?\s*:\s*(?:"([^"]*)"|'([^']*)'|([^\s,}#][^,}#\r\n]*))"""


def _text(config: v1.InputFile) -> str:
    if config.WhichOneof("source") is None and os.path.isfile(config.name):
        return decode(Path(config.name).read_bytes())
    return decode(config.content)


def _add(
    request: v1.SimulateRequest, written: str, config: v1.InputFile, is_prefix: bool, by_last_part: bool = True
) -> list[v1.InputFile]:
    """ASTRA-sim's examples name their algorithms from the root of its tree, so those are also tried `by_last_part`."""
    for reference in request.references:
        if reference.path == written:
            return list(reference.files)
    path, folder = Path(written), Path(config.name).parent
    for candidate in [path, folder / path, *([folder / path.name] if by_last_part else [])]:
        files = files_with_prefix(candidate) if is_prefix else [file(candidate)] if os.path.isfile(candidate) else []
        if files:
            request.references.add(path=written, files=files)
            return files
    return []


def _add_algorithms(request: v1.SimulateRequest) -> None:
    key = ""
    for escaped, colon in re.findall(_JSON_STRING + r"(\s*:)?", _text(request.system)):
        written = re.sub(r'\\(["\\/])|\\u([0-9a-fA-F]{4})', lambda m: m[1] or chr(int(m[2], 16)), escaped)
        if colon:
            key = re.sub(r"[-_ ]", "", written.lower())
        elif key.endswith(("implementationcustom", "implementationchakra")):
            _add(request, written, request.system, is_prefix=True)
        elif key == "pernodecustomimplementation":
            for yaml in _add(request, written, request.system, is_prefix=False):
                for prefix in sorted({"".join(forms).strip() for forms in re.findall(_YAML_VALUE, _text(yaml))}):
                    _add(request, prefix, yaml, is_prefix=True)


def add_references(request: v1.SimulateRequest) -> None:
    _add_algorithms(request)
    if not request.HasField("fabric"):
        config = re.sub(r"(?<!\S)#[^\r\n]*", "", _text(request.network))
        config = re.sub(r"(?im)^(topology[-_]?file)([,;|])(.*)", lambda m: f"{m[1]} {m[3].replace(m[2], ' ')}", config)
        if paths := re.findall(r"(?i)(?<!\S)topology[-_]?file[\s=:]+(\S+)", config):
            _add(request, paths[-1].strip('"'), request.network, is_prefix=False, by_last_part=False)
