"""Embedding sets as NumPy arrays."""

import operator
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from orrery import v1
from orrery.connection import Connection
from orrery.errors import InvalidInput, OrreryError
from orrery.graphs import as_array
from orrery.progress import Progress, ProgressCallback

Ids = Iterable[SupportsIndex | str]

_FIRST_BATCH = 128  # The width is not known yet.
_MOST_IDS = 100_000
_VALUES_IN_A_BATCH = 4_000_000
_TEXT_IN_A_BATCH = 2_000_000


@dataclass(frozen=True)
class Lookup:
    rows: npt.NDArray[np.float32]  # One for each id. That of an unknown id is NaN.
    found: npt.NDArray[np.bool_]
    version: int


@dataclass(frozen=True)
class Neighbours:
    ids: list[list[int]] | list[list[str]]  # For each query, best first.
    scores: list[list[float]]
    version: int


def _id_text(node: SupportsIndex | str) -> str:
    if isinstance(node, str):
        return node
    if isinstance(node, bool) or "bool" in str(getattr(node, "dtype", "")):
        raise TypeError("these are no ids but a mask; np.flatnonzero(mask) gives its positions")
    # This refuses a float, which may have lost the low digits of an id.
    return str(operator.index(node))


def _id_texts(ids: Ids) -> list[str]:
    if isinstance(ids, str | bytes):
        raise TypeError("ids must be a list or an array, even of one id")
    # An array's own tolist() is many times quicker than iterating over it.
    nodes = ids.tolist() if hasattr(ids, "tolist") else ids
    return [str(node) if type(node) is int else _id_text(node) for node in nodes]


def look_up(connection: Connection, name: str, ids: Ids, version: int, allow_unknown: bool) -> Lookup:
    texts = _id_texts(ids)
    most = min(_MOST_IDS, _TEXT_IN_A_BATCH // (max(map(len, texts), default=0) + 3))
    found = np.ones(len(texts), np.bool_)
    rows = None
    start, count = 0, _FIRST_BATCH
    while rows is None or start < len(texts):
        batch = texts[start : start + count]
        request = v1.GetEmbeddingsRequest(
            name=name, ids=batch, version=version, allow_unknown=allow_unknown, packed=True
        )
        response = connection.call("GnnService/GetEmbeddings", request, v1.GetEmbeddingsResponse)
        if response.width == 0:
            raise OrreryError("the server is older than this package; upgrade it")
        if rows is None:
            rows = np.full((len(texts), response.width), np.nan, np.float32)
        place = slice(start, start + len(batch))
        if unknown := set(response.unknown_ids):
            found[place] = [text not in unknown for text in batch]
        rows[place][found[place]] = np.frombuffer(response.data, "<f4").reshape(-1, response.width)
        start, count = place.stop, max(1, min(most, _VALUES_IN_A_BATCH // response.width))
        version = response.version
    return Lookup(rows, found, version)


def nearest(connection: Connection, request: v1.FindNearestRequest, ids: Ids | None, vectors: Any) -> Neighbours:
    if ids is not None:
        request.ids.extend(_id_texts(ids))
    if vectors is not None:
        queries = np.atleast_2d(as_array(vectors))
        if queries.ndim != 2:
            raise InvalidInput(f"vectors must have the shape [queries, width], not {list(queries.shape)}")
        request.vectors.extend(v1.GnnVector(values=row) for row in queries.tolist())
    response = connection.call("GnnService/FindNearest", request, v1.FindNearestResponse)
    texts = [list(result.ids) for result in response.results]
    nodes = texts if response.text_ids else [[int(text) for text in best] for best in texts]
    return Neighbours(nodes, [list(result.scores) for result in response.results], response.version)


def export(
    connection: Connection, name: str, classes: bool, version: int, report: ProgressCallback
) -> npt.NDArray[Any]:
    def attempt() -> npt.NDArray[Any]:
        request = v1.ExportEmbeddingsRequest(name=name, classes=classes, version=version)
        with connection.stream("GnnService/ExportEmbeddings", request, v1.ExportEmbeddingsResponse) as pieces:
            head = next(pieces).set
            rows = np.empty(head.nodes, "<i8") if classes else np.empty((head.nodes, head.width), "<f4")
            room, filled = rows.reshape(-1).view(np.uint8), 0
            for piece in pieces:
                data = np.frombuffer(piece.data, np.uint8)
                room[filled : filled + data.size] = data
                filled += data.size
                report(Progress("downloading", filled / room.size))
        if filled != room.size:
            raise OrreryError(f"the server sent {filled} of the {room.size} bytes of {name}")
        return rows

    return connection.repeat(attempt)


def export_parquet(
    connection: Connection, request: v1.ExportEmbeddingsRequest, path: Path, report: ProgressCallback
) -> v1.GnnEmbeddingSet:
    """The file gets its name only once it is whole."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")

    def attempt() -> v1.GnnEmbeddingSet:
        call = connection.stream("GnnService/ExportEmbeddings", request, v1.ExportEmbeddingsResponse)
        with draft.open("wb") as file, call as pieces:
            head = next(pieces)
            for piece in pieces:
                file.write(piece.data)
                report(Progress("downloading", file.tell() / max(1, head.size_bytes)))
            if file.tell() != head.size_bytes:
                raise OrreryError(f"the server sent {file.tell()} of the {head.size_bytes} bytes of {request.name}")
        draft.replace(path)
        return head.set

    try:
        return connection.repeat(attempt)
    finally:
        draft.unlink(missing_ok=True)
