"""Real servers, each in a folder of the test's own."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import orrery

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ORRERY_BUILD", SOURCE / "build")).resolve()
TOOLCHAIN = SOURCE / ".toolchain"
EXAMPLES = SOURCE / "examples"
GNN_DATA = SOURCE / "tests/data/gnn"

# Takes minutes and little memory.
LONG_SIMULATION = dict(
    collective={"kind": "all_reduce", "size_bytes": 1 << 30, "world": 16384}, topo="auto:1d", no_shortcuts=True
)


def run(*command, status=0, **options):
    done = subprocess.run([str(word) for word in command], text=True, capture_output=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stdout + done.stderr


def cli(*arguments):
    return json.loads(run("orrery", "--json", *arguments))


def eventually(probe, what):
    deadline = time.monotonic() + 120
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def publish(client):
    """Makes the embedding set "e", and returns PyG's output for the same model and graph."""
    edges, features = np.load(GNN_DATA / "edges.npy"), np.load(GNN_DATA / "x.npy")
    client.gnn_import(name="g", edges=orrery.array(edges), features=orrery.array(features))
    client.gnn_infer(graph="g", model={"file": orrery.file(GNN_DATA / "sage.pt"), "plain_stack": True}, name="e")
    return np.load(GNN_DATA / "sage.npy")


class Server:
    def __init__(self, folder, options, wrapper=()):
        self.folder = folder
        self.wrapper = wrapper
        self.log = folder.with_suffix(".log")
        self.options = ["--data-dir", folder, "--metrics-listen", "127.0.0.1:0", *options]
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, "orreryd", "--listen", self.address, *self.options], stderr=log
            )
        self.address = self._await(r"listening on (127\.0\.0\.1:\d+)\s")
        self.metrics = self._await(r"http://(\S+)/metrics")

    def _await(self, pattern):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return eventually(found, pattern)[1]

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    tools = [BUILD / "bin", TOOLCHAIN / "python/bin", TOOLCHAIN / "build/bin"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, tools)), prepend=os.pathsep)
    monkeypatch.setenv("ORRERY_DATA_DIR", str(tmp_path / "private"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("no_proxy", "*")
    for name in ("ORRERY_SERVER", "ORRERY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    if (tmp_path / "private").exists():
        monkeypatch.delenv("ORRERY_SERVER", raising=False)
        run("orrery", "--data-dir", tmp_path / "private", "server", "stop")


@pytest.fixture
def start_server(tmp_path):
    servers = []

    def start(*options, wrapper=()):
        servers.append(Server(tmp_path / f"server{len(servers)}", options, wrapper))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(server):
    with orrery.Client(server.address) as connected:
        yield connected
