"""Mutates the files that the Python client scans: fuzz_python.py CPU_SECONDS. It has no coverage to guide it."""

import os
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import orrery
from orrery import credentials, manifest, v1

SEEDS = [
    rb'{"all-reduce-implementation-custom": ["r\u00e9\n", "ring"], "per-node-custom-implementation": "f"}',
    b'# A note\r\nTOPOLOGY_FILE = "f"\n',
    b"0: ring\n'1': \"ring\" # a note\n",
    "secret\r\n-----BEGIN X-----\n".encode("utf-16"),
    b"device_3_resnet_epoch_2.pt.trace.json.gz",
    b"et.tag.0.et",
]
PIECES = [*SEEDS, b"\\u0000", b"\\ud800", b"\0", b"\xff", b'"', b"\\", b"~", b"9" * 300, b" " * 300]


def mutate(rng):
    data = rng.choice(SEEDS)
    for _ in range(rng.randint(1, 6)):
        at = rng.randint(0, len(data))
        piece = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), data[at : at + 8] * rng.randint(1, 200)])
        data = data[:at] + piece + data[at + rng.randint(0, 4) :]
    # Without slashes, no path leaves the scratch folder.
    return data[:8192].replace(b"/", b"_").replace(b"2f", b"_").replace(b"2F", b"_")


def scan(data):
    Path("f").write_bytes(data)
    builder = manifest.ManifestBuilder(v1.SimulateRequest(system={"name": "f"}, topo="traces"))
    with suppress(orrery.AccessDenied):
        builder.search("ring", v1.Manifest())
    with suppress(orrery.InvalidInput):
        credentials.read_pem("f")
    with suppress(orrery.InvalidInput):
        assert credentials.given_token(None, "f").decode("ascii").isprintable()
    named = Path("traces", os.fsdecode(data[-200:].replace(b"\0", b"").strip(b".") or b"x"))
    named.touch()
    listed = v1.Manifest()
    builder.search("traces", listed)
    assert len(listed.files) == 1
    named.unlink()


def fuzz(rng, more):
    """Works in the current folder. Returns the number of inputs."""
    Path("traces").mkdir()
    Path("ring.0.et").touch()
    inputs = 0
    while more(inputs):
        data = mutate(rng)
        try:
            scan(data)
        except Exception as error:
            error.add_note(f"the input was {data!r}")
            raise
        inputs += 1
    return inputs


if __name__ == "__main__":
    seconds = float(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        count = fuzz(random.Random(), lambda _: time.process_time() < seconds)
    print(f"python: survived {count} inputs in {seconds:g} CPU seconds")
