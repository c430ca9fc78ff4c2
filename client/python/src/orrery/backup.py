"""Writes a backup as `orrery admin restore` reads it: the store's files, and last the list of their checksums."""

import hashlib
import os
import shutil
from pathlib import Path

from orrery import v1
from orrery.connection import Connection
from orrery.errors import InvalidInput, OrreryError


def _append(path: Path, data: bytes, is_last: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.write(data)
        if is_last:
            stream.flush()
            os.fsync(stream.fileno())


def _sync_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _receive(connection: Connection, folder: Path) -> None:
    checksums, digest = "", hashlib.sha256()
    with connection.stream("ServerService/BackUpStore", v1.BackUpStoreRequest(), v1.BackUpStoreResponse) as pieces:
        for piece in pieces:
            if not piece.name or os.path.isabs(piece.name) or ".." in Path(piece.name).parts:
                raise OrreryError(f"the server sent a file called {piece.name!r}")
            _append(folder / piece.name, piece.data, not piece.more)
            digest.update(piece.data)
            if not piece.more:
                checksums, digest = f"{checksums}{digest.hexdigest()}  {piece.name}\n", hashlib.sha256()
    _sync_folders(folder)
    _append(folder / "SHA256SUMS.part", checksums.encode(), True)
    (folder / "SHA256SUMS.part").rename(folder / "SHA256SUMS")
    _sync_folders(folder)


def back_up(connection: Connection, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InvalidInput(f"{folder} is not empty; a backup needs a folder of its own")
    folder.chmod(0o700)

    def attempt() -> None:
        try:
            _receive(connection, folder)
        except BaseException:
            for path in folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise

    connection.repeat(attempt)
