"""Import, inference and look-ups on a graph of ogbn-products' shape, beside PyG and plain METIS.

It needs 8 GiB of memory and 30 GB of disk. Name parts to run only those:

  bench_gnn.py [metis] [pyg] [mmap] [capped] [lookup] [random]
"""

from __future__ import annotations

import ctypes
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from harness import ORRERY, Bench, Run, main
from memory_cap import memory_cap

HERE = Path(__file__).parent.resolve()
BUILD = ORRERY.parent.parent
GRAPH = BUILD / "bench-gnn"  # kept between runs
MIB = 1 << 20
SPEEDUPS = {2: 5, 3: 4}  # by the number of layers


def peer(script: str, *args: object, prefix: list[str] | None = None) -> Any:
    environment = os.environ | {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0"}
    command = [*(prefix or []), sys.executable, str(HERE / script), *map(str, args)]
    return json.loads(subprocess.check_output(command, env=environment) or "{}")


def make_inputs() -> None:
    if (GRAPH / "sage3.pt").exists():
        return
    peer("make_graph.py", GRAPH)
    peer("pyg_baseline.py", "prepare", GRAPH)
    for layers in SPEEDUPS:
        peer("pyg_baseline.py", "model", GRAPH, GRAPH / f"sage{layers}.pt", "--layers", layers)


def within_budget(bench: Bench, title: str, mebibytes: int, *args: object) -> Run:
    run = bench.run("gnn", *args, "--memory", f"{mebibytes}MiB")
    usage = run.result["usage"]
    moved = f"{int(usage['read_bytes']) / 1e9:.1f} GB read, {int(usage['written_bytes']) / 1e9:.1f} GB written"
    print(f"     {title}: {run.seconds:.2f} s, {usage['cpu_s']:.2f} CPU s, {moved}")
    bench.at_most("  worker's peak memory", int(usage["peak_memory_bytes"]) / MIB, mebibytes, "MiB")
    return run


def import_graph(bench: Bench, name: str = "products", edges: Path = GRAPH / "edge_index.npy") -> Run:
    for path in (edges, GRAPH / "x.npy"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    files = ["--edges", edges, "--features", GRAPH / "x.npy", "--labels", GRAPH / "y.npy"]
    run = within_budget(bench, f"import of {name}", 1024, "import", "--name", name, *files)
    print(f"     {run.result['graph']['partitions']} partitions, {run.result['graph']['edge_cut']:.2%} of edges cut")
    return run


def infer(bench: Bench, layers: int, mebibytes: int = 1024, graph: str = "products") -> Run:
    model = ["--graph", graph, "--model", GRAPH / f"sage{layers}.pt", "--plain-stack", "--name", f"sage{layers}"]
    return within_budget(bench, f"{layers} layers on {graph} in {mebibytes} MiB", mebibytes, "infer", *model)


def baseline(bench: Bench, layers: int, mode: str, prefix: list[str] | None = None) -> float:
    files = [GRAPH, GRAPH / f"sage{layers}.pt", bench.scratch / "pyg.npy"]
    took = peer("pyg_baseline.py", "run", *files, "--mode", mode, "--cold", prefix=prefix)
    print(f"     PyG, {mode}, {layers} layers: {took['total_s']} s, {took['total_cpu_s']} CPU s", end=", ")
    print(f"{took['peak_rss_mib']} MiB", flush=True)
    return float(took["total_s"])


def metis_cut(parts: int) -> float:
    """The share of edges that METIS cuts when it has the whole graph, which is symmetric, in memory."""
    offsets, neighbours = (np.load(GRAPH / f"csr_{name}.npy") for name in ("indptr", "indices"))
    nodes, constraints, count, cut = (np.array([n], np.int32) for n in (len(offsets) - 1, 1, parts, 0))
    part_of = np.empty(nodes[0], np.int32)
    arrays = [nodes, constraints, offsets, neighbours, None, None, None, count, None, None, None, cut, part_of]
    metis = ctypes.CDLL(str(Path(sys.prefix, "lib/libmetis.so")))
    if metis.METIS_PartGraphKway(*(None if array is None else array.ctypes for array in arrays)) != 1:
        sys.exit("METIS failed")
    return 2 * int(cut[0]) / len(neighbours)


def against_pyg(bench: Bench) -> None:
    for layers, speedup in SPEEDUPS.items():
        seconds = statistics.median(infer(bench, layers).seconds for _ in range(3))
        bench.at_least(f"{layers} layers, against PyG", baseline(bench, layers, "memory") / seconds, speedup, "times")
        print(f"     export: {bench.run('gnn', 'export', f'sage{layers}', '-o', 'orrery.npy').seconds:.2f} s")
        ours, theirs = (np.load(bench.scratch / f"{name}.npy") for name in ("orrery", "pyg"))
        bench.at_most("  largest error", float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs)))), 1e-4, "relative")


@contextmanager
def capped_server(bench: Bench, mebibytes: int) -> Iterator[None]:
    bench.run("server", "stop")
    with memory_cap(mebibytes * MIB) as prefix:
        try:
            start = [*prefix, ORRERY, "--data-dir", bench.scratch / "data", "gnn", "list"]
            subprocess.run(start, stdout=subprocess.DEVNULL, check=True)
            yield
        finally:
            bench.run("server", "stop")


def look_up(bench: Bench) -> None:
    nodes = infer(bench, 2).result["set"]["nodes"]
    median = subprocess.check_output([BUILD / "tests/time_lookups", bench.scratch / "data", "sage2", nodes])
    bench.at_most("look-up of 100 ids, median", float(median), 3, "ms")


def without_communities(bench: Bench, graph: dict[str, Any]) -> None:
    path = bench.scratch / "random.npy"
    np.save(path, np.random.default_rng(0).integers(0, int(graph["nodes"]), (2, int(graph["edges"])), np.int32))
    import_graph(bench, "random", path)
    infer(bench, 2, graph="random")


def measure(bench: Bench) -> None:
    parts = sys.argv[1:] or ["metis", "pyg", "mmap", "capped", "lookup", "random"]
    make_inputs()
    imported = import_graph(bench)
    graph = imported.result["graph"]
    bench.at_most("import", imported.seconds, 60, "s")
    if "metis" in parts:
        bench.at_most("cut, against plain METIS", graph["edge_cut"] / metis_cut(graph["partitions"]), 1.1, "times")
    if "pyg" in parts:
        against_pyg(bench)
    if "mmap" in parts:
        for layers in SPEEDUPS:
            with memory_cap(4096 * MIB) as prefix:
                baseline(bench, layers, "mmap", prefix)
    if "capped" in parts:
        print("     with the server and its worker under a limit of 1.25 GiB:")
        with capped_server(bench, 1280):
            import_graph(bench)
            for layers, mebibytes in ((2, 1024), (3, 1024), (2, 512)):
                infer(bench, layers, mebibytes)
            # The server would hide a worker that the limit had killed, by starting another.
            deaths = (bench.scratch / "data/orreryd.log").read_text().count("the worker of job")
            bench.at_most("workers killed", deaths, 0, "times")
    if "lookup" in parts:
        look_up(bench)
    if "random" in parts:
        without_communities(bench, graph)


if __name__ == "__main__":
    main(measure)
