"""Embedding sets as NumPy arrays."""

import operator
from collections.abc import Iterable
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from orrery import v1
from orrery.connection import Connection
from orrery.errors import OrreryError
from orrery.progress import Progress, ProgressCallback

_FIRST_BATCH = 256  # The width is not known yet.
_MOST_IDS = 100_000
_VALUES_IN_A_BATCH = 4_000_000


def _id_text(node: SupportsIndex) -> str:
    if isinstance(node, bool) or "bool" in str(getattr(node, "dtype", "")):
        raise TypeError("these are no ids but a mask; np.flatnonzero(mask) gives its positions")
    # This refuses a float, which may have lost the low digits of an id.
    return str(operator.index(node))


def look_up(connection: Connection, name: str, ids: Iterable[SupportsIndex]) -> npt.NDArray[np.float32]:
    left = (_id_text(node) for node in ids)
    batches = []
    count, version = _FIRST_BATCH, 0
    while batch := list(islice(left, count)):
        request = v1.GetEmbeddingsRequest(name=name, ids=batch, version=version)
        response = connection.call("GnnService/GetEmbeddings", request, v1.GetEmbeddingsResponse)
        batches.append(np.array([row.values[:] for row in response.embeddings], dtype=np.float32))
        count, version = max(1, min(_MOST_IDS, _VALUES_IN_A_BATCH // batches[0].shape[1])), response.version
    if batches:
        return np.concatenate(batches)
    request_all = v1.ExportEmbeddingsRequest(name=name)

    def width() -> int:
        with connection.stream("GnnService/ExportEmbeddings", request_all, v1.ExportEmbeddingsResponse) as pieces:
            return next(pieces).set.width

    return np.empty((0, connection.repeat(width)), dtype=np.float32)


def export(connection: Connection, name: str, classes: bool, report: ProgressCallback) -> npt.NDArray[Any]:
    def attempt() -> npt.NDArray[Any]:
        request = v1.ExportEmbeddingsRequest(name=name, classes=classes)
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
