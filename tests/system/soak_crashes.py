"""kill -9 at random moments under mixed load: soak_crashes.py ROUNDS

A command that exits with 0 is an acknowledgement. After every restart, all that was acknowledged must be there, and
all that is there must be whole.
"""

from __future__ import annotations

import itertools
import random
import struct
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shared_server import NODES, SharedServer

SIMULATE = ["simulate", "--collective", "all_reduce", "--size", "64MiB", "--phys-topo", "fabric.txt"]


class Ledger:
    def __init__(self, server: SharedServer) -> None:
        self.server = server
        server.import_graph()
        server.orrery("topology", "switch:32", "-o", "fabric.txt")
        # The padding makes it an upload with a file of its own, and each simulation changes it.
        self.fabric = (server.folder / "fabric.txt").read_text() + "\n" * 200_000
        self.wall_ns = server.orrery(*SIMULATE)["wall_ns"]
        self.simulations: list[str] = []
        self.calibrations: list[str] = []
        self.factors = {server.infer(1): 1}

    def simulate(self, n: int) -> None:
        (self.server.folder / "fabric.txt").write_text(self.fabric + "\n" * n)
        job = self.server.orrery(*SIMULATE, "--log-dir", f"runs-{n}", "--detach")["id"]
        self.simulations.append(job)
        if n % 2 == 0:
            self.server.orrery("jobs", "watch", job)

    def calibrate(self, n: int) -> None:
        (self.server.folder / "log.csv").write_text(f"size,time\n8,{n}\n")
        self.server.orrery("calibrate", "network", "log.csv", "--collective", "reduce", "--world", 2, "--name", n)
        self.calibrations.append(str(n))

    def infer(self, n: int) -> None:
        # The products stay exact in 32 bits.
        factor = 2 ** (n % 100)
        self.factors[self.server.infer(factor)] = factor

    def check(self) -> None:
        simulations, calibrations, newest = set(self.simulations), set(self.calibrations), max(self.factors.copy())
        jobs = self.server.orrery("jobs", "list")["jobs"]
        assert simulations <= {job["id"] for job in jobs}, "a job is lost"
        submissions = Counter(job["description"] for job in jobs if job["kind"] != "gnn_infer")
        assert max(submissions.values()) == 1, "a retry made a second job"
        for job in jobs:
            assert job["state"] != "JOB_STATE_FAILED", job

        stored = self.server.orrery("calibration", "list")["calibrations"]
        assert calibrations <= {record["name"] for record in stored}, "a calibration is lost"
        for record in stored:
            assert record["network"]["curves"][0]["points"][0]["time_us"] == int(record["name"]), record

        version = self.server.orrery("gnn", "export", "e", "-o", "e.npy")["version"]
        assert version >= newest, "an embedding set is lost"
        values = struct.unpack(f"<{2 * NODES}f", (self.server.folder / "e.npy").read_bytes()[-8 * NODES :])
        factor = self.factors.get(version, values[1])
        assert values == tuple(factor * value for n in range(NODES) for value in (n, 1)), "a set is not whole"

    def check_results(self) -> None:
        for job in self.simulations:
            assert self.server.orrery("jobs", "result", job, "--artifacts", "files")["wall_ns"] == self.wall_ns
            assert f"finished, {self.wall_ns}" in (self.server.folder / "files/stdout.log").read_text()


def repeat(action: Callable[[int], None], stop: threading.Event) -> None:
    for n in itertools.count(1):
        try:
            action(n)
        except RuntimeError as error:
            assert "cannot reach the server" in str(error), error
        if stop.wait(0.1):
            return


def main(rounds: int) -> None:
    chance = random.Random(1)
    stop = threading.Event()
    with tempfile.TemporaryDirectory() as folder, SharedServer(Path(folder), "--workers=3") as server:
        ledger = Ledger(server)
        with ThreadPoolExecutor() as pool:
            load = [pool.submit(repeat, action, stop) for action in (ledger.simulate, ledger.calibrate, ledger.infer)]
            try:
                for _ in range(rounds):
                    time.sleep(chance.uniform(0, 4 if chance.random() < 0.1 else 1))  # Some let slow jobs finish.
                    server.kill()
                    if chance.random() < 0.2:  # Once more, while it recovers.
                        server.start()
                        time.sleep(chance.uniform(0, 0.1))
                        server.kill()
                    server.start()
                    server.await_ready()
                    ledger.check()
            finally:
                stop.set()
        for client in load:
            client.result()
        ledger.check_results()
        ledger.check()
    counts = len(ledger.simulations), len(ledger.calibrations), len(ledger.factors) - 1
    assert min(counts) > 0, f"the load was too thin to show anything: {counts}"
    print(f"{rounds} rounds lost none of {counts[0]} simulations, {counts[1]} calibrations and {counts[2]} sets")


if __name__ == "__main__":
    main(int(sys.argv[1]))
