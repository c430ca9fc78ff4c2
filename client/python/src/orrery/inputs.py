"""Puts local files and arrays into a request. Nothing is sent until the request is submitted."""

import errno
import io
import os
import re
import stat
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import numpy.typing as npt

from orrery import v1
from orrery.errors import InvalidInput
from orrery.text import StrPath

_RANK_FILE = re.compile(r"(.*)\.(\d+)\.et(\.gz)?")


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
    try:
        return v1.InputFile(name=name)
    except UnicodeEncodeError:
        raise InvalidInput(f"the path {os.fsencode(name)!r} is not UTF-8; rename the file") from None


def array(values: npt.ArrayLike, name: str = "array.npy") -> v1.InputFile:
    """An array as a .npy file, which error messages call `name`. It is copied; a large one is better saved first."""
    content = io.BytesIO()
    np.save(content, np.asarray(values), allow_pickle=False)
    return v1.InputFile(name=name, content=content.getvalue())


def _pick_tag(folder: Path, tags: set[str], wanted: str) -> str:
    if wanted in tags or (not wanted and len(tags) == 1):
        return wanted or min(tags)
    problem = f"nothing with the tag {wanted!r}" if wanted else "several workloads, so it needs a tag"
    raise InvalidInput(f"{folder} holds {problem}; its tags are: {', '.join(sorted(tags))}")


def _names(folder: Path) -> list[str]:
    """A folder that does not exist has none; one that cannot be listed is an error."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return []
    except OSError as error:
        raise InvalidInput(f"cannot list {folder}: {error.strerror}") from None
    # macOS leaves a "._" file beside each file that it copies.
    return sorted(name for name in names if not name.startswith("._"))


def _trace_label(name: str) -> tuple[str, int | None]:
    """The tag and the epoch in a name such as device_0_resnet_epoch_2.json."""
    stem = re.sub(r"(?i)(\.pt\.trace)?\.json(\.gz)?$", "", name)
    epoch = re.search(r"(?i)(?:^|[^a-z])epoch[-_]?(\d+)", stem)
    tag = re.match(r"(?i)device[-_]?\d+_(.+)", stem.replace(epoch[0], "", 1) if epoch else stem)
    return tag[1] if tag else "", int(epoch[1]) if epoch else None


def traces(path: StrPath, tag: str = "") -> v1.KinetoTraces:
    """PyTorch profiler traces: a file, or those of a folder with one tag and its last complete epoch."""
    folder = Path(path).expanduser()
    if not os.path.isdir(folder):
        return v1.KinetoTraces(files=[file(folder)], tag=tag or _trace_label(folder.name)[0])
    names = _names(folder)
    labels = {
        name: _trace_label(name)
        for name in names
        if re.search(r"(?i)\.json(\.gz)?$", name)
        and (not re.match(r"(?i)host_\d", name) or ".pt.trace." in name)
        and not (name.endswith(".gz") and name.removesuffix(".gz") in names)
    }
    if not labels:
        raise InvalidInput(f"{folder} holds no profiler trace, whose name ends in .json or .json.gz")
    if tags := {found for found, _ in labels.values() if found}:
        tag = _pick_tag(folder, tags, tag)
        labels = {name: label for name, label in labels.items() if label[0] == tag}
    epochs = Counter(epoch for _, epoch in labels.values() if epoch is not None)
    epoch = max(epochs, key=lambda number: (epochs[number], number), default=None)
    files = [file(folder / name) for name, label in labels.items() if label[1] == epoch]
    return v1.KinetoTraces(files=files, tag=tag, epoch="" if epoch is None else str(epoch))


def _chakra_names(folder: Path) -> dict[str, dict[int, str]]:
    """By prefix and rank. A plain file wins over its compressed copy."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for name in _names(folder):
        if match := _RANK_FILE.fullmatch(name):
            found[match[1]].setdefault(int(match[2]), name)
    return found


def _is_absent(path: str) -> bool:
    """True only if it is certain that nothing has this name."""
    try:
        os.lstat(path)
    except OSError as error:
        return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
    return False


def files_with_prefix(prefix: Path) -> list[v1.InputFile]:
    """The files <prefix>.<rank>.et, in rank order."""
    try:
        names = _chakra_names(prefix.parent).get(prefix.name, {})
    except InvalidInput:
        # Only a listing shows the last rank, but without a rank 0 this is no prefix.
        if all(_is_absent(f"{prefix}.0.et{ending}") for ending in ("", ".gz")):
            return []
        raise
    for rank in range(len(names)):
        if rank not in names:
            raise InvalidInput(f"{prefix}.{rank}.et is missing, though there is a file for rank {max(names)}")
    return [file(prefix.parent / names[rank]) for rank in range(len(names))]


def remove_stale_ranks(written: list[Path]) -> None:
    """Removes the higher ranks and the groups that an earlier workload left beside the one just `written`."""
    ranks = [(int(match[2]), match[1], path.parent) for path in written if (match := _RANK_FILE.fullmatch(path.name))]
    if not ranks:
        return
    highest, prefix, folder = max(ranks)
    for name in _names(folder):
        match = _RANK_FILE.fullmatch(name)
        is_groups = name == f"comm_groups.{prefix.removeprefix('et.')}.json"
        if (match and match[1] == prefix and int(match[2]) > highest) or (is_groups and folder / name not in written):
            (folder / name).unlink()


def chakra(path: StrPath, tag: str = "") -> v1.TraceWorkload:
    """Chakra traces: a prefix of <prefix>.<rank>.et, a folder of them, or one file."""
    prefix = Path(path).expanduser()
    if not (files := files_with_prefix(prefix)) and os.path.isdir(prefix):
        by_tag = {name.removeprefix("et."): name for name in _chakra_names(prefix)}
        if not by_tag:
            raise InvalidInput(f"{prefix} holds no Chakra files named <prefix>.<rank>.et")
        prefix /= by_tag[_pick_tag(prefix, set(by_tag), tag)]
        files = files_with_prefix(prefix)
    if not files and not os.path.exists(prefix):
        raise InvalidInput(f"there is no workload at {prefix}: it is no file or folder, and there is no {prefix}.0.et")
    if not tag and files and prefix.name.startswith("et."):
        tag = prefix.name.removeprefix("et.")
    return v1.TraceWorkload(files=files or [file(prefix)], tag=tag)
