"""Checks the keywords of a request, where protobuf would drop one in silence or refuse it without naming it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from orrery.errors import InvalidInput

_HELPERS = {
    "InputFile": "orrery.file() or orrery.array()",
    "KinetoTraces": "orrery.traces()",
    "TraceWorkload": "orrery.chakra()",
}
_WHOLE = (
    FieldDescriptor.CPPTYPE_INT32,
    FieldDescriptor.CPPTYPE_INT64,
    FieldDescriptor.CPPTYPE_UINT32,
    FieldDescriptor.CPPTYPE_UINT64,
)

Wanted = TypeVar("Wanted", bound=Message)


def parts(message: Message, wanted: type[Wanted]) -> Iterator[Wanted]:
    """Every message of that type, at any depth."""
    if isinstance(message, wanted):
        yield message
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        is_map = field.message_type.GetOptions().map_entry
        for child in [value] if isinstance(value, Message) else value.values() if is_map else value:
            if isinstance(child, Message):
                yield from parts(child, wanted)


# Descriptors are Any, since their classes differ between the builds of protobuf.
def names_of(message: Any) -> str:
    return ", ".join(field.name for field in message.fields)


def check(message: Any, values: Mapping[str, object], prefix: str = "") -> None:
    chosen: dict[str, str] = {}
    for name, value in values.items():
        field = message.fields_by_name.get(name)
        if field is None:
            raise InvalidInput(f"there is no field {prefix}{name}; a {message.name} has {names_of(message)}")
        if value is None:
            continue
        if field.containing_oneof and (other := chosen.setdefault(field.containing_oneof.name, name)) != name:
            raise InvalidInput(f"give {prefix}{other} or {prefix}{name}, not both")
        # An iterator is left to protobuf, since looking would use it up.
        for item in value if isinstance(value, list | tuple) else [value]:
            _check_value(field, item, prefix + name)


def _check_value(field: Any, value: object, place: str) -> None:
    wanted = field.message_type
    if field.cpp_type in _WHOLE and isinstance(value, float):
        raise TypeError(f"{place} takes an int, not the float {value}")
    # protobuf has conversions of its own for its timestamps.
    if wanted is None or not wanted.full_name.startswith("orrery."):
        return
    if isinstance(value, dict):
        check(wanted, value, f"{place}.")
        return
    fits = value.DESCRIPTOR.full_name == wanted.full_name if isinstance(value, Message) else _holds_messages(value)
    if not fits:
        how = _HELPERS.get(wanted.name, f"a dict with some of: {names_of(wanted)}")
        raise TypeError(f"{place} takes a {wanted.name}, not a {type(value).__name__}; use {how}")


def _holds_messages(value: object) -> bool:
    """Whether it could, as a generator or another message's repeated field does."""
    is_array = hasattr(value, "dtype") and getattr(value.dtype, "kind", "") != "O"
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and not is_array
