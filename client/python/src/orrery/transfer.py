"""Carries a request's files to the server, and a job's artifacts back."""

import hashlib
import io
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import BinaryIO

from google.protobuf.message import Message

from orrery import v1
from orrery.connection import Connection
from orrery.errors import InvalidInput, OrreryError
from orrery.fields import parts
from orrery.manifest import ManifestBuilder
from orrery.progress import Progress, ProgressCallback

_PIECE_BYTES = 1 << 20
_LARGEST_INLINE_FILE = 32 << 10
_MOST_INLINE_BYTES = 256 << 10
_LEAST_BYTES_IN_PLACE = 16 << 20
_REPORT_EVERY_S = 0.1
_MOST_ROUNDS = 32


@dataclass
class _Upload:
    name: str
    content: bytes | None  # None for a regular file, which is read again instead of being kept
    size: int

    def open(self) -> BinaryIO:
        return open(self.name, "rb") if self.content is None else io.BytesIO(self.content)


def _leave_in_place(request: Message) -> None:
    files = [
        file for file in parts(request, v1.InputFile) if file.WhichOneof("source") is None and os.path.isfile(file.name)
    ]
    if sum(os.path.getsize(file.name) for file in files) < _LEAST_BYTES_IN_PLACE:
        return
    for file in files:
        with suppress(UnicodeEncodeError):  # A path that a request cannot hold is uploaded.
            file.server_path = os.path.realpath(file.name)


def _stage(request: Message) -> dict[str, _Upload]:
    """Puts a few small files inside the request, which saves two calls, and the hash of each other one."""
    uploads = {}
    room = _MOST_INLINE_BYTES
    hashes: dict[str, str] = {}  # by path, so that each file is hashed once
    for file in parts(request, v1.InputFile):
        source = file.WhichOneof("source")
        if source in ("sha256", "server_path") or (source is None and os.path.isdir(file.name)):
            continue
        if source is None and file.name in hashes:
            file.sha256 = hashes[file.name]
            continue
        if source is None and os.path.isfile(file.name):
            upload = _Upload(file.name, None, os.path.getsize(file.name))
        else:
            content = file.content if source else Path(file.name).read_bytes()
            upload = _Upload(file.name, content, len(content))
        with upload.open() as stream:
            if upload.size <= min(_LARGEST_INLINE_FILE, room):
                room -= upload.size
                file.content = stream.read()
            else:
                digest = hashlib.sha256()
                while piece := stream.read(_PIECE_BYTES):
                    digest.update(piece)
                file.sha256 = digest.hexdigest()
                uploads[file.sha256] = upload
                if source is None:
                    hashes[file.name] = file.sha256
    return uploads


def _batches(uploads: dict[str, _Upload]) -> Iterator[v1.UploadFilesRequest]:
    """Packs small files together and cuts large ones up."""
    batch, size = v1.UploadFilesRequest(), 0
    for sha256, upload in uploads.items():
        with upload.open() as stream:
            data, more = stream.read(_PIECE_BYTES), True
            while more:
                following = stream.read(_PIECE_BYTES)
                more = bool(following)
                size += batch.pieces.add(sha256=sha256, data=data, more=more, size_bytes=upload.size).ByteSize()
                data = following
                if size >= _PIECE_BYTES:
                    yield batch
                    batch, size = v1.UploadFilesRequest(), 0
    if batch.pieces:
        yield batch


def _upload(connection: Connection, uploads: dict[str, _Upload], report: ProgressCallback) -> None:
    total = max(1, sum(upload.size for upload in uploads.values()))
    sent = 0
    unreadable: list[OSError] = []

    # gRPC runs this on a thread of its own, and would swallow an exception. Reports stay on the caller's thread.
    def requests() -> Iterator[v1.UploadFilesRequest]:
        nonlocal sent
        try:
            for batch in _batches(uploads):
                yield batch
                sent += sum(len(piece.data) for piece in batch.pieces)
        except OSError as error:
            unreadable.append(error)

    done = Event()
    call: Future[object] = connection.send("FileService/UploadFiles", requests(), v1.UploadFilesResponse)
    try:
        call.add_done_callback(lambda _: done.set())
        while not done.wait(_REPORT_EVERY_S):
            report(Progress("uploading", min(1, sent / total)))
        if unreadable:
            raise _unreadable(unreadable[0])
        call.result()
        report(Progress("uploading", 1))
    finally:
        call.cancel()


def _unreadable(error: OSError) -> InvalidInput:
    return InvalidInput(f"cannot read {error.filename or 'an input'}: {error.strerror}")


def send_files(connection: Connection, request: v1.JobRequest, report: ProgressCallback) -> None:
    """Sends the request's files, and gives it a manifest of those that its paths name."""
    builder = ManifestBuilder(request)
    # A graph's files can be larger than the store has room for.
    in_place = connection.is_private and request.WhichOneof("kind") in ("gnn_import", "gnn_verify")
    _send(connection, request, in_place, report)
    for _ in range(_MOST_ROUNDS):
        question = v1.FindInputsRequest(request=request)
        missing = connection.call("JobService/FindInputs", question, v1.FindInputsResponse)
        if not missing.ByteSize():
            return
        contents = v1.Manifest()
        for path in missing.search:
            builder.search(path, request.manifest)
        for path in missing.read:
            builder.read(path, contents)
        _send(connection, contents, in_place, report)
        request.manifest.MergeFrom(contents)
    raise OrreryError("the server keeps asking for files")


def _send(connection: Connection, request: Message, in_place: bool, report: ProgressCallback) -> None:
    """Makes every InputFile of `request` one that the server can read, and sends only what it lacks."""
    try:
        if in_place:
            _leave_in_place(request)
        uploads = _stage(request)
    except OSError as error:
        raise _unreadable(error) from None
    if not uploads:
        return
    hashes = list(uploads)
    question = v1.FindMissingFilesRequest(sha256=hashes)
    answer = connection.call("FileService/FindMissingFiles", question, v1.FindMissingFilesResponse)
    if missing := {hashes[index]: uploads[hashes[index]] for index in answer.missing}:
        connection.repeat(lambda: _upload(connection, missing, report))


def read_artifact(connection: Connection, job: v1.Job, name: str) -> bytes:
    def attempt() -> bytes:
        request = v1.DownloadArtifactsRequest(job_id=job.id, job_create_time=job.create_time, names=[name])
        with connection.stream("FileService/DownloadArtifacts", request, v1.DownloadArtifactsResponse) as pieces:
            return b"".join(piece.data for piece in pieces)

    return connection.repeat(attempt)


def download_artifacts(connection: Connection, job: v1.Job, names: Sequence[str], folder: Path) -> list[Path]:
    """A file gets its name only once it is whole, so that a broken download leaves an earlier one as it was."""

    def attempt() -> list[Path]:
        request = v1.DownloadArtifactsRequest(job_id=job.id, job_create_time=job.create_time, names=names)
        written: list[Path] = []
        draft = None
        try:
            with connection.stream("FileService/DownloadArtifacts", request, v1.DownloadArtifactsResponse) as pieces:
                for piece in pieces:
                    name = Path(piece.name)
                    if name.is_absolute() or ".." in name.parts or not name.parts:
                        raise OrreryError(f"the server sent an artifact called {piece.name!r}")
                    draft = folder / f"{name}.{os.getpid()}.part"
                    draft.parent.mkdir(parents=True, exist_ok=True)
                    with draft.open("ab" if piece.offset_bytes else "wb") as stream:
                        stream.write(piece.data)
                    if piece.offset_bytes + len(piece.data) >= piece.size_bytes:
                        written.append(draft.replace(folder / name))
        finally:
            if draft:
                draft.unlink(missing_ok=True)
        return written

    return connection.repeat(attempt)
