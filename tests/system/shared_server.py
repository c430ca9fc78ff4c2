"""A shared orreryd on loopback that keeps its port over restarts, and a graph whose embeddings are known."""

from __future__ import annotations

import json
import socket
import struct
import subprocess
import time
from pathlib import Path
from typing import Any

from sandbox import ORRERY

NODES = 20_000


class SharedServer:
    def __init__(self, folder: Path, *flags: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.folder = folder
        self.log = folder / "server.log"
        self.command = [ORRERY.with_name("orreryd"), "--listen", self.address, "--data-dir", folder / "data", *flags]

    def __enter__(self) -> SharedServer:
        self.start()
        self.await_ready()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stderr=log)

    def await_ready(self) -> None:
        while "is listening on" not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.01)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def orrery(self, *args: object) -> Any:
        command = [ORRERY, "--json", "--server", self.address, *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, text=True, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout)

    def import_graph(self) -> None:
        """The graph "g": a cycle in which node n has the features (n, 1)."""
        (self.folder / "edges.csv").write_text("".join(f"{n},{(n + 1) % NODES}\n" for n in range(NODES)))
        (self.folder / "features.csv").write_text("".join(f"{n}.0,1.0\n" for n in range(NODES)))
        self.orrery("gnn", "import", "--name", "g", "--edges", "edges.csv", "--features", "features.csv")

    def infer(self, factor: int) -> int:
        """Publishes the features times `factor` as the set "e", and returns its version."""
        shape = {"dtype": "F32", "shape": [2, 2]}
        tensors = {"lin_l": [0, 16], "lin_r": [16, 32]}
        header = json.dumps({f"conv.{name}.weight": {**shape, "data_offsets": at} for name, at in tensors.items()})
        weights = struct.pack("<8f", 0, 0, 0, 0, factor, 0, 0, factor)
        model = self.folder / f"times-{factor}"
        model.write_bytes(struct.pack("<Q", len(header)) + header.encode() + weights)
        result = self.orrery("gnn", "infer", "--graph", "g", "--model", model, "--plain-stack", "--name", "e")
        return int(result["set"]["version"])
