"""Puts local files and arrays into a request. Nothing is sent until the request is submitted."""

import io
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import numpy.typing as npt

from orrery import v1
from orrery.errors import InvalidInput
from orrery.text import StrPath

_RANK_FILE = re.compile(r"(.*)\.(\d+)\.et(\.gz)?")


def path_text(path: StrPath) -> str:
    """A path as a request can hold it."""
    name = os.path.expanduser(path)
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"the path {os.fsencode(name)!r} is not UTF-8; rename the file") from None
    return name


def file(path: StrPath) -> v1.InputFile:
    """Stands for a file on this machine."""
    name = os.path.expanduser(path)
    try:
        mode = os.stat(name).st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InvalidInput(f"there is no file {name}") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from None
    if stat.S_ISDIR(mode):
        raise InvalidInput(f"{name} is a folder; orrery.traces() and orrery.chakra() take those")
    return v1.InputFile(name=path_text(name))


def array(values: npt.ArrayLike, name: str = "array.npy") -> v1.InputFile:
    """An array as a .npy file, which error messages call `name`. It is copied; a large one is better saved first."""
    content = io.BytesIO()
    np.save(content, np.asarray(values), allow_pickle=False)
    return v1.InputFile(name=name, content=content.getvalue())


def traces(path: StrPath | Iterable[StrPath], tag: str = "") -> v1.KinetoTraces:
    """PyTorch profiler traces: files, or those of a folder with one tag and its last complete epoch."""
    paths = [path] if isinstance(path, str | os.PathLike) else path
    return v1.KinetoTraces(paths=[path_text(one) for one in paths], tag=tag)


def chakra(path: StrPath, tag: str = "") -> v1.TraceWorkload:
    """Chakra traces: a prefix of <prefix>.<rank>.et, a folder of them, or one file."""
    return v1.TraceWorkload(path=path_text(path), tag=tag)


def remove_stale_ranks(written: list[Path]) -> None:
    """Removes the higher ranks and the groups that an earlier workload left beside the one just `written`."""
    ranks = [(int(match[2]), match[1], path.parent) for path in written if (match := _RANK_FILE.fullmatch(path.name))]
    if not ranks:
        return
    highest, prefix, folder = max(ranks)
    for name in os.listdir(folder):
        match = _RANK_FILE.fullmatch(name)
        is_groups = name == f"comm_groups.{prefix.removeprefix('et.')}.json"
        if (match and match[1] == prefix and int(match[2]) > highest) or (is_groups and folder / name not in written):
            (folder / name).unlink()
