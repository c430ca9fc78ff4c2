"""Sorts the keywords of a call into the fields of its request and the CLI's options, which the server reads."""

import os
from collections.abc import Mapping
from typing import Any

from orrery import inputs

# The requests whose nested fields have flat names.
_WITH_OPTIONS = {
    f"{kind}Request"
    for kind in (
        "Simulate",
        "CalibrateStep",
        "CalibrateLink",
        "Plan",
        "Generate",
        "Spot",
        "SpotCompare",
        "GnnImport",
        "GnnInfer",
        "GnnVerify",
    )
}

# What a path or a name stands for in a field of each type.
_FROM_TEXT: dict[str, Any] = {
    "InputFile": inputs.file,
    "KinetoTraces": inputs.traces,
    "TraceWorkload": inputs.chakra,
    "FabricSource": lambda text: {"spec": inputs.path_text(text)},
    "ReportedJob": lambda text: {"id": str(text)},
}
_PRESETS = {"ClusterSource", "FrameworkSource"}


def words(options: Mapping[str, object]) -> list[str]:
    """tp=8 is --tp=8, and a list repeats its option."""
    found = []
    for name, value in options.items():
        for item in value if isinstance(value, list | tuple) else [value]:
            text = inputs.path_text(item) if isinstance(item, os.PathLike) else str(item)
            if item is not None:
                found.append(f"--{name.replace('_', '-')}={text.lower() if isinstance(item, bool) else text}")
    return found


def _is_flat(field: Any, value: object) -> bool:
    """Whether the value is no message, or else text where the field holds a number."""
    item = value[0] if isinstance(value, list | tuple) and value else value
    if field.message_type is None:
        return isinstance(item, str) and field.cpp_type not in (field.CPPTYPE_STRING, field.CPPTYPE_ENUM)
    return isinstance(item, str | os.PathLike | int)


def _message(field: Any, value: Any) -> Any:
    if isinstance(value, list | tuple) and field.message_type.name != "KinetoTraces":
        return [_message(field, item) for item in value]
    if field.message_type.name in _PRESETS:
        return {"preset": inputs.path_text(value)}
    return _FROM_TEXT[field.message_type.name](value)


def _sweep(keywords: dict[str, Any]) -> None:
    if isinstance(vary := keywords.get("vary"), Mapping):
        keywords["vary"] = [
            {"name": name.replace("_", "-"), "values": [word.split("=", 1)[1] for word in words({name: list(values)})]}
            for name, values in vary.items()
        ]
    for kind in ("simulate", "spot"):
        if kind in keywords and "command" not in keywords:
            shared = words(keywords.pop(kind))
            for axis in keywords.get("vary", []) if isinstance(vary, Mapping) else []:
                written = "{" + axis["name"].replace("-", "_") + "}"
                shared = [word.replace(written, "{" + axis["name"] + "}") for word in shared]
            keywords["command"] = [kind, *shared]


def split(request: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`request` is a descriptor. Returns the fields and the options."""
    keywords = dict(given)
    if request.name == "SweepRequest":
        _sweep(keywords)
    if "target" in request.fields_by_name and "target" not in keywords and "name" in keywords:
        keywords["target"] = {"name": keywords.pop("name"), "replace": keywords.pop("replace", False)}
    fields, options = {}, {}
    for name, value in keywords.items():
        field = request.fields_by_name.get(name)
        flat = field is None or _is_flat(field, value)
        kind = field.message_type.name if field is not None and field.message_type is not None else ""
        if flat and kind in ("KinetoTraces", "TraceWorkload", "FabricSource"):
            fields[name] = _message(field, value)
        elif flat and request.name in _WITH_OPTIONS and (kind != "InputFile" or name in ("system", "network")):
            options[name] = value
        else:
            fields[name] = _message(field, value) if flat and (kind in _FROM_TEXT or kind in _PRESETS) else value
    return fields, words(options)
