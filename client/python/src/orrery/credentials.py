"""Tokens and TLS."""

import os
from pathlib import Path

from orrery.errors import InvalidInput
from orrery.text import StrPath, decode


def _read(path: StrPath) -> bytes:
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


def _is_comment(line: str) -> bool:
    """A random token may start with the same sign, but has no spaces and is longer than a name."""
    return line.startswith("#") and (len(line) < 16 or len(line.split()) > 1)


def authorization(token: str | None, token_file: StrPath | None) -> tuple[tuple[str, str], ...]:
    """The metadata of every call. No error quotes the token."""
    if token is not None and token_file is not None:
        raise InvalidInput("give token or token_file, not both")
    if token_file is not None:
        lines = (line.strip() for line in decode(_read(token_file)).splitlines())
        token = next((line for line in lines if line and not _is_comment(line)), "")
    if token is None:
        return ()
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable():
        raise InvalidInput(f"{token_file or 'token'}: a token is one or more printable ASCII characters")
    return (("authorization", f"Bearer {token}"),)


def read_pem(path: StrPath | None) -> bytes | None:
    if path is None:
        return None
    text = decode(_read(path))
    if "-----BEGIN " not in text:
        raise InvalidInput(f"{path}: holds no certificate or key in PEM form")
    return text.encode()
