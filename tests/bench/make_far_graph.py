"""Write a seeded graph in which a chosen share of the edges ignores the communities.

  make_far_graph.py OUT NODES EDGES FAR_SHARE FEATURES

edge_index.npy lists each of EDGES undirected edges once, x.npy holds float16 features, and y.npy 47 classes. An edge
that is not far stays in a community of 500 nodes. Ids are shuffled, so the communities have to be found.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

COMMUNITY = 500
CLASSES = 47
CHUNK = 1 << 20


def write(out: Path, nodes: int, edges: int, far_share: float, features: int) -> None:
    out.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    id_of = rng.permutation(nodes).astype(np.int32)
    ends = open_memmap(out / "edge_index.npy", "w+", np.int32, (edges, 2))
    for chunk in np.array_split(ends, -(-edges // CHUNK)):
        pairs = rng.integers(nodes, size=chunk.shape)
        near = rng.random(len(chunk)) >= far_share
        first, second = pairs[near].T
        pairs[near, 1] = (first - first % COMMUNITY + second % COMMUNITY) % nodes
        chunk[:] = id_of[pairs]
    # Drawing every value would take longer than the benchmark, so rows are drawn from a pool.
    pool = rng.standard_normal((1 << 16, features), np.float32).astype(np.float16)
    rows = open_memmap(out / "x.npy", "w+", np.float16, (nodes, features))
    for chunk in np.array_split(rows, -(-nodes // CHUNK)):
        chunk[:] = pool[rng.integers(len(pool), size=len(chunk))]
    np.save(out / "y.npy", rng.integers(CLASSES, size=nodes, dtype=np.int8))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5]))
