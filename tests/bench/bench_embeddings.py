"""Look-ups, searches and exports from Python, in a set of ogbn-products' shape: 2,449,029 rows of 47 values."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from harness import ORRERY, Bench, main

HERE = Path(__file__).parent.resolve()
PYTHON = HERE.parent.parent / ".toolchain/python/bin/python"


def measure(bench: Bench) -> None:
    path = os.pathsep.join([str(ORRERY.parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ORRERY.parent.parent / "python")}
    for ids in ("row numbers", "text"):
        command = [PYTHON, HERE / "time_embeddings.py", bench.scratch, ids]
        seconds = json.loads(subprocess.check_output(command, env=environment))
        bench.at_most(f"100,000 ids from Python, {ids}", seconds["fetch"], 0.5, "s")
        bench.at_most(f"top 10 for one id, {ids}", seconds["nearest"], 2, "s")
        print(f"     top 10 for 100 ids: {seconds['batch']:.2f} s")
        run, megabytes = bench.on_fresh_server("gnn", "export", "e", "-o", "e.parquet")
        print(f"     export to Parquet: {run.seconds:.1f} s, {megabytes:.0f} MB in the server")


if __name__ == "__main__":
    main(measure)
