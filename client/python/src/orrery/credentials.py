"""Tokens and TLS. Both are bytes, and no error quotes them."""

import fcntl
import ipaddress
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

from orrery.errors import InvalidInput
from orrery.text import StrPath

_TOKEN = re.compile(rb"[!-~]+")
_SHORTEST_BEFORE_SIGN = 32


def _read(path: StrPath) -> bytes:
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def _first_token(path: StrPath) -> bytes:
    for number, line in enumerate(_read(path).split(b"\n"), 1):
        before, sign, _ = line.partition(b"#")
        if not (token := before.strip()):
            continue
        if not _TOKEN.fullmatch(token):
            raise InvalidInput(
                f"{path}:{number}: a line holds one token of ASCII characters, without spaces or a byte order mark"
            )
        if sign and before.endswith(token) and len(token) < _SHORTEST_BEFORE_SIGN:
            raise InvalidInput(f"{path}:{number}: '#' starts a comment, which would cut this token short")
        return token
    raise InvalidInput(f"{path} holds no token")


def given_token(token: str | None, token_file: StrPath | None) -> bytes | None:
    if token is not None and token_file is not None:
        raise InvalidInput("give token or token_file, not both")
    if token is None:
        return None if token_file is None else _first_token(token_file)
    if not token.isascii() or not _TOKEN.fullmatch(stripped := token.strip().encode()):
        raise InvalidInput("token: a token is one or more printable ASCII characters")
    return stripped


def read_pem(path: StrPath | None) -> bytes | None:
    if path is None:
        return None
    pem = _read(path)
    if b"-----BEGIN " not in pem:
        raise InvalidInput(f"{path}: holds no certificate or key in PEM form")
    return pem


def _host_and_port(server: str) -> tuple[str, str]:
    host, _, port = server.removeprefix("dns:///").rpartition(":")
    return host.strip("[]"), port


def stays_on_this_host(server: str) -> bool:
    host, _ = _host_and_port(server)
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return server.startswith("unix:") or host == "localhost"


def own_token(digits: str) -> bytes | None:
    """That of this user's server at an address in digits. It holds a lock on its record for as long as it lives."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(os.environ.get("HOME", "/")) / ".local/state"
    with suppress(OSError):
        network = Path("/proc/self/ns/net").stat().st_ino
        with (state / "orrery/servers" / f"{socket.gethostname()}-{network}" / digits).open("rb") as record:
            try:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return record.read()
    return None


def find_own_server(server: str) -> str | None:
    """The address of `server`, in digits, for which this user has a token."""
    with suppress(OSError, ValueError, OverflowError):
        host, port = _host_and_port(server)
        for family, _, _, _, address in socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM):
            digits = f"[{address[0]}]:{port}" if family == socket.AF_INET6 else f"{address[0]}:{port}"
            if own_token(digits):
                return digits
    return None
