"""Times the real programs against a scratch store, and holds each figure against its target."""

from __future__ import annotations

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ORRERY = Path(os.environ.get("ORRERY_PROGRAMS", "build/bin")).resolve() / "orrery"


@dataclass
class Run:
    result: dict[str, Any]
    seconds: float  # as the user waits for it
    cpu_seconds: float = 0  # of a fresh server and its children


@dataclass
class Bench:
    scratch: Path
    missed: int = 0

    def run(self, *args: object) -> Run:
        environment = {key: value for key, value in os.environ.items() if key != "ORRERY_SERVER"}
        environment["ORRERY_DATA_DIR"] = str(self.scratch / "data")
        command = [str(ORRERY), *map(str, args), "--json"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self.scratch, env=environment, text=True, capture_output=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            sys.exit(f"{' '.join(command)} exited with {done.returncode}:\n{done.stderr}")
        return Run(json.loads(done.stdout), seconds)

    def on_fresh_server(self, *args: object) -> tuple[Run, float]:
        """The run, and the peak memory in MB of the job's process or of the server, whichever is more."""
        # Linux starts a program's peak at its parent's, and this process may have held a large input.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as small_parent:
            return small_parent.submit(self._on_fresh_server, *args).result()

    def _on_fresh_server(self, *args: object) -> tuple[Run, float]:
        self.run("server", "stop")
        command = [str(ORRERY.with_name("orreryd")), "--private", "--data-dir", str(self.scratch / "data")]
        pipe = subprocess.PIPE
        with subprocess.Popen([*command, "--ready-fd", "1"], stdout=pipe, stderr=subprocess.DEVNULL) as server:
            try:
                assert server.stdout is not None and server.stdout.read() == b"ready\n"
                run = self.run(*args)
            finally:
                server.terminate()
            used = os.wait4(server.pid, 0)[2]
        run.cpu_seconds = used.ru_utime + used.ru_stime
        return run, used.ru_maxrss * 1024 / 1e6

    def at_most(self, name: str, figure: float, limit: float, unit: str) -> None:
        self._report(name, figure, unit, f"at most {limit:g}", figure <= limit)

    def at_least(self, name: str, figure: float, limit: float, unit: str) -> None:
        self._report(name, figure, unit, f"at least {limit:g}", figure >= limit)

    def _report(self, name: str, figure: float, unit: str, target: str, met: bool) -> None:
        self.missed += not met
        print(f"{'ok  ' if met else 'MISS'} {name}: {figure:.4g} {unit} ({target})", flush=True)


def main(measure: Callable[[Bench], None]) -> None:
    """Exits with 1 if a target is missed."""
    with tempfile.TemporaryDirectory(prefix="orrery-bench-") as scratch:
        bench = Bench(Path(scratch))
        try:
            measure(bench)
        finally:
            bench.run("server", "stop")
    sys.exit(1 if bench.missed else 0)
