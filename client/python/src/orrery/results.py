"""Makes results at home in a notebook. They stay the API's own messages, which can hold no further attribute."""

import html
from collections import OrderedDict
from collections.abc import Callable, Mapping
from threading import Lock
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from orrery import v1
from orrery.errors import InvalidInput, OrreryError

if TYPE_CHECKING:
    from orrery.jobs import Job

_REMEMBERED = 64
# The list that is the point of a result. Any other result is one row.
_MAIN_LISTS = ("layouts", "ranking", "rows")

_lock = Lock()
# By id(). Holding the result keeps that from being reused.
_origins: OrderedDict[int, tuple[Message, "Job[Any]"]] = OrderedDict()


def remember(result: Message, job: "Job[Any]") -> None:
    with _lock:
        _origins[id(result)] = result, job
        if len(_origins) > _REMEMBERED:
            _origins.popitem(last=False)


def job_of(result: Message) -> "Job[Any]":
    """The job that gave one of the last 64 results."""
    with _lock:
        if id(result) not in _origins:
            raise InvalidInput(f"this is not one of the last {_REMEMBERED} results that a job returned")
        return _origins[id(result)][1]


def _row(message: Any, prefix: str = "") -> dict[str, Any]:
    row: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if hasattr(value, "extend") or isinstance(value, Mapping):
            continue
        if field.has_presence and not message.HasField(field.name):
            continue
        row |= _row(value, f"{prefix}{field.name}.") if field.message_type else {prefix + field.name: value}
    return row


def _number(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return text


def to_pandas(result: Message, field: str = "") -> Any:
    """A DataFrame with a row for each item of the list `field`, such as "ranks". Nested fields have dotted names.

    By default the rows are a plan's layouts, a comparison's ranking or a sweep's points, and else the result itself.
    """
    import pandas  # type: ignore[import-not-found, import-untyped, unused-ignore]  # noqa: PLC0415

    lists = [name for name, known in result.DESCRIPTOR.fields_by_name.items() if known.message_type]
    lists = [name for name in lists if hasattr(getattr(result, name), "extend")]
    field = field or next((name for name in _MAIN_LISTS if name in lists), "")
    if field and field not in lists:
        raise InvalidInput(f"a {result.DESCRIPTOR.name} has no list {field!r}; it has {', '.join(lists) or 'none'}")
    if not isinstance(result, v1.SweepResult):
        return pandas.DataFrame([_row(item) for item in getattr(result, field)] if field else [_row(result)])
    return pandas.DataFrame(
        {axis: _number(value) for axis, value in zip(result.axes, row.values, strict=True)}
        | {f"result {one.name}" if one.name in result.axes else one.name: one.value for one in row.figures}
        | {"error": row.error}
        for row in result.rows
    )


def _as_html(result: Message) -> str | None:
    """None makes a notebook print the message instead."""
    try:
        page = job_of(result).report()
    except OrreryError:
        return None
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:40em;border:0"></iframe>'


def add_methods() -> None:
    methods: dict[str, Callable[..., Any]] = {"to_pandas": to_pandas, "_repr_html_": _as_html}
    for kind in v1.JobResult.DESCRIPTOR.fields:
        for name, method in methods.items():
            setattr(type(getattr(v1.JobResult(), kind.name)), name, method)
