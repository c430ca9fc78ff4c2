"""Publishes the set "e" in SCRATCH/data, checks and times calls on it, and prints their median seconds.

time_embeddings.py SCRATCH 'row numbers'|text
"""

import json
import statistics
import struct
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import orrery

NODES, WIDTH = 2_449_029, 47


def identity_model() -> orrery.v1.GnnModel:
    """One GCN layer, which on a graph without edges gives back the features."""
    weights = np.eye(WIDTH, dtype="<f4").tobytes()
    entry = {"dtype": "F32", "shape": [WIDTH, WIDTH], "data_offsets": [0, len(weights)]}
    header = json.dumps({"conv.lin.weight": entry}).encode()
    content = struct.pack("<Q", len(header)) + header + weights
    return orrery.v1.GnnModel(file=orrery.v1.InputFile(name="identity", content=content), plain_stack=True)


def median_seconds(call: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main(scratch: Path, has_text_ids: bool) -> None:
    warnings.simplefilter("ignore", orrery.OrreryWarning)
    chance = np.random.default_rng(1)
    rows = chance.standard_normal((NODES, WIDTH), np.float32)
    ids = np.char.add("user_", np.arange(NODES).astype("U7")) if has_text_ids else np.arange(NODES)
    with orrery.Client(data_dir=scratch / "data") as client:
        data = SimpleNamespace(x=rows, edge_index=np.empty((2, 0), int))
        client.import_graph("g", data, node_ids=ids if has_text_ids else None)
        client.gnn_infer(graph="g", name="e", model=identity_model())
        wanted = chance.choice(NODES, 100_000, replace=False)
        cosines = rows @ rows[wanted[0]] / np.linalg.norm(rows, axis=1)
        if client.nearest("e", ids[wanted[:1]]).ids != [ids[np.argsort(-cosines)[1:11]].tolist()]:
            sys.exit("the nearest rows are not NumPy's")
        if not np.array_equal(client.embeddings("e", ids[wanted]), rows[wanted]):
            sys.exit("the rows are not those that were published")
        seconds = {
            "fetch": median_seconds(lambda: client.embeddings("e", ids[chance.integers(NODES, size=100_000)]), 5),
            "nearest": median_seconds(lambda: client.nearest("e", ids[wanted[:1]]), 5),
            "batch": median_seconds(lambda: client.nearest("e", ids[wanted[:100]]), 1),
        }
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] == "text")
