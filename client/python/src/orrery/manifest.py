"""Answers a server's questions about this machine's files. Which of them a job reads is the server's decision."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from google.protobuf.message import Message

from orrery import v1
from orrery.errors import AccessDenied
from orrery.fields import parts
from orrery.text import decode

_LARGEST_CONFIGURATION = 4 << 20
_MOST_SWEEP_POINTS = 100_000
_DEFAULT_PLACES = re.compile(r"configs/astra-sim/.*|data/chakra/pytorch_traces")


def _texts(request: Message) -> Iterator[str]:
    for message in parts(request, Message):
        for _, value in message.ListFields():
            items = value if hasattr(value, "extend") else [value]
            yield from (item for item in items if isinstance(item, str))
    for file in parts(request, v1.InputFile):
        yield decode(file.content[:_LARGEST_CONFIGURATION])
    # It lies beside an OGB folder that is given as its raw/.
    yield from ("split" for _ in parts(request, v1.GnnImportRequest))
    # A path in a sweep's command may be made of its values.
    for sweep in parts(request, v1.SweepRequest):
        for word in sweep.command:
            axes = [axis for axis in sweep.vary if f"{{{axis.name}}}" in word]
            for values in islice(product(*(axis.values for axis in axes)), _MOST_SWEEP_POINTS):
                form = word
                for axis, value in zip(axes, values, strict=True):
                    form = form.replace(f"{{{axis.name}}}", value)
                yield form


class ManifestBuilder:
    """A server may ask only for names that the request, or a small file sent for it, mentions, and for run_ns3.py's
    default folders. So it cannot fetch other files. Make this before the request's own files are staged."""

    def __init__(self, request: Message) -> None:
        self._mentions = "\n".join(_texts(request))
        self._unquoted = [file.name for file in parts(request, v1.InputFile) if not file.HasField("content")]
        self._listed: set[str] = set()

    def search(self, path: str, manifest: v1.Manifest) -> None:
        """Lists what there is of `path`, `path`.* and `path`/*."""
        self._check(path)
        manifest.searched.append(path)
        self._add(path, manifest)
        if os.path.isdir(path):
            self._list(path, "", manifest)
        folder, name = os.path.split(path)
        if name and os.path.isdir(folder or "."):
            self._list(folder, f"{name}.", manifest)

    def read(self, path: str, manifest: v1.Manifest) -> None:
        """Adds the file, ready to be staged, or else why it cannot be read."""
        self._check(path)
        if os.path.isdir(path) or not os.access(path, os.R_OK):
            try:
                open(path, "rb").close()
            except OSError as error:
                manifest.unreadable.add(path=path, error=f"cannot read {path}: {error.strerror}")
                return
        manifest.files.add(name=path)
        self._unquoted.append(path)

    def _has_word(self, word: str) -> bool:
        return bool(word) and bool(re.search(rf"(?a)(?<![\w.-]){re.escape(word)}(?![\w.-])", self._mentions))

    def _is_mentioned(self, path: str) -> bool:
        hidden = [part for part in Path(path).parts if part.startswith(".") and part != ".."]
        # Without a listing, only the first file shows that a prefix is one.
        name = os.path.basename(path.rstrip("/")).rsplit(".0.et", 1)[0]
        return all(map(self._has_word, [*hidden, name]))

    def _check(self, path: str) -> None:
        normal = os.path.normpath(path)
        if _DEFAULT_PLACES.fullmatch(normal) or normal in self._listed or self._is_mentioned(path):
            return
        while self._unquoted:
            with suppress(OSError):
                sent = Path(self._unquoted.pop())
                if sent.is_file() and sent.stat().st_size <= _LARGEST_CONFIGURATION:
                    self._mentions += "\n" + decode(sent.read_bytes())
        if not self._is_mentioned(path):
            raise AccessDenied(f"the server asks for {path!r}, which neither the request nor its files name")

    def _add(self, path: str, manifest: v1.Manifest) -> None:
        normal, name = os.path.normpath(path), os.path.basename(path)
        if normal in self._listed or not os.path.lexists(path) or (name.startswith(".") and not self._has_word(name)):
            return
        self._listed.add(normal)
        text = os.fsencode(path).decode(errors="replace")
        if os.path.isdir(path):
            manifest.folders.append(text)
        else:
            manifest.files.add(name=text)

    def _list(self, folder: str, start: str, manifest: v1.Manifest) -> None:
        try:
            names = os.listdir(folder or ".")
        except OSError as error:
            manifest.unreadable.add(path=folder, error=f"cannot list {folder or '.'}: {error.strerror}")
            return
        for name in names:
            if name.startswith(start):
                self._add(os.path.join(folder, name), manifest)
