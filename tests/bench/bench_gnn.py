"""Import, inference and look-ups on generated graphs, beside PyG and plain METIS.

It needs 8 GiB of memory and 50 GB of disk. Name parts to run only those:

  bench_gnn.py [metis] [pyg] [mmap] [capped] [lookup] [random] [large] [papers]
"""

from __future__ import annotations

import ctypes
import json
import os
import re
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
INPUTS = BUILD / "bench-gnn"  # kept between runs
GRAPH = INPUTS / "products"
MIB = 1 << 20
DEPTHS = (2, 3)
LARGE_NODES, LARGE_EDGES = 20_000_000, 300_000_000
PAPERS_NODES, PAPERS_EDGES = 111_059_956, 1_615_685_872  # each is listed once


def peer(script: str, *args: object, prefix: list[str] | None = None) -> Any:
    environment = os.environ | {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0"}
    command = [*(prefix or []), sys.executable, str(HERE / script), *map(str, args)]
    return json.loads(subprocess.check_output(command, env=environment) or "{}")


def make_inputs() -> None:
    if (GRAPH / "sage3.pt").exists():
        return
    peer("make_graph.py", GRAPH)
    peer("pyg_baseline.py", "prepare", GRAPH)
    for layers in DEPTHS:
        peer("pyg_baseline.py", "model", GRAPH, GRAPH / f"sage{layers}.pt", "--layers", layers)


def within_budget(bench: Bench, title: str, mebibytes: int, *args: object) -> Run:
    run = bench.run("gnn", *args, "--memory", f"{mebibytes}MiB")
    usage = run.result["usage"]
    moved = f"{int(usage['read_bytes']) / 1e9:.1f} GB read, {int(usage['written_bytes']) / 1e9:.1f} GB written"
    print(f"     {title}: {run.seconds:.2f} s, {usage['cpu_s']:.2f} CPU s, {moved}, load {os.getloadavg()[0]:.1f}")
    if "plan" in run.result:
        print(f"       {run.result['plan']}")
    bench.at_most("  worker's peak memory", int(usage["peak_memory_bytes"]) / MIB, mebibytes, "MiB")
    return run


def import_graph(bench: Bench, name: str = "products", mebibytes: int = 1024, *options: str) -> Run:
    files: list[object] = []
    for option, stem in (("--edges", "edge_index"), ("--features", "x"), ("--labels", "y")):
        path = INPUTS / name / f"{stem}.npy"
        files += [option, path]
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    run = within_budget(bench, f"import of {name}", mebibytes, "import", "--name", name, *files, *options)
    graph = run.result["graph"]
    print(f"     {graph['partitions']} partitions, {graph['edge_cut']:.2%} of edges cut", end=", ")
    print(f"{int(graph['size_bytes']) / 1e9:.1f} GB stored")
    return run


def infer(bench: Bench, layers: int, mebibytes: int = 1024, graph: str = "products", precision: str = "fp32") -> Run:
    model = ["--model", INPUTS / graph / f"sage{layers}.pt", "--plain-stack", "--precision", precision]
    title = f"{layers} layers on {graph} in {mebibytes} MiB, {precision}"
    return within_budget(bench, title, mebibytes, "infer", "--graph", graph, *model, "--name", f"sage{layers}")


def baseline(bench: Bench, layers: int, mode: str, prefix: list[str] | None = None, graph: str = "products") -> float:
    files = [INPUTS / graph, INPUTS / graph / f"sage{layers}.pt", bench.scratch / "pyg.npy"]
    took = peer("pyg_baseline.py", "run", *files, "--mode", mode, "--cold", prefix=prefix)
    print(f"     PyG, {mode}, {layers} layers: {took['total_s']} s, {took['total_cpu_s']} CPU s", end=", ")
    print(f"{took['peak_rss_mib']} MiB, load {os.getloadavg()[0]:.1f}", flush=True)
    return float(took["total_s"])


def check_output(bench: Bench, layers: int, limit: float) -> None:
    """Holds the last set against the last baseline, and deletes it."""
    print(f"     export: {bench.run('gnn', 'export', f'sage{layers}', '-o', 'orrery.npy').seconds:.2f} s")
    ours, theirs = (np.load(bench.scratch / f"{name}.npy") for name in ("orrery", "pyg"))
    bench.at_most("  largest error", float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs)))), limit, "relative")
    bench.run("gnn", "delete", f"sage{layers}")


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
    for layers in DEPTHS:
        seconds = statistics.median(infer(bench, layers).seconds for _ in range(3))
        theirs = baseline(bench, layers, "memory")
        bench.at_least(f"{layers} layers, against PyG", theirs / seconds, 6, "times")
        check_output(bench, layers, 1e-4)
        run = infer(bench, layers, precision="bf16")
        print(f"     the probe's output changes by {run.result['precision_error']:.1e}")
        if run.result.get("products_in_16_bits"):
            bench.at_least(f"{layers} layers in bf16, against PyG", theirs / run.seconds, 8, "times")
        else:
            print(f"     {theirs / run.seconds:.2f} times PyG, on a processor without bf16 products")
        check_output(bench, layers, 1e-2)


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


def without_communities(bench: Bench) -> None:
    folder = INPUTS / "random"
    if not (folder / "csr_indices.npy").exists():
        folder.mkdir(exist_ok=True)
        for name in ("x.npy", "y.npy", "sage2.pt"):
            (folder / name).unlink(missing_ok=True)
            (folder / name).hardlink_to(GRAPH / name)
        nodes = len(np.load(GRAPH / "y.npy"))
        shape = np.load(GRAPH / "edge_index.npy", mmap_mode="r").shape
        np.save(folder / "edge_index.npy", np.random.default_rng(0).integers(0, nodes, shape, np.int32))
        peer("pyg_baseline.py", "prepare", folder)
    import_graph(bench, "random")
    run = infer(bench, 2, graph="random")
    bench.at_most("random edges, read", int(run.result["usage"]["read_bytes"]) / 1e9, 8, "GB")
    bench.at_least("random edges, against PyG", baseline(bench, 2, "memory", graph="random") / run.seconds, 3, "times")
    check_output(bench, 2, 1e-4)
    bench.run("gnn", "delete", "--graph", "random")


def import_and_run_far_graph(bench: Bench, name: str, divisor: int) -> tuple[Run, Run]:
    folder = INPUTS / name
    if not (folder / "sage2.pt").exists():
        peer("make_far_graph.py", folder, LARGE_NODES // divisor, LARGE_EDGES // 2 // divisor, 0.1, 128)
        peer("pyg_baseline.py", "model", folder, folder / "sage2.pt", "--layers", 2)
    runs = import_graph(bench, name, 512, "--undirected"), infer(bench, 2, 512, name)
    bench.at_most("  split partitions", runs[1].result.get("split_partitions", 0), 0, "partitions")
    check_sample(bench, folder)
    bench.run("gnn", "delete", "sage2")
    bench.run("gnn", "delete", "--graph", name)
    return runs


def check_sample(bench: Bench, folder: Path) -> None:
    """PyG cannot hold the large graph, so it gets what a few nodes depend on."""
    ids = [0, 1, 2, 1_999_999]
    expected = np.array(peer("pyg_baseline.py", "sample", folder, folder / "sage2.pt", *ids))
    ours = np.array([row["values"] for row in bench.run("gnn", "get", "sage2", *ids).result["embeddings"]])
    bench.at_most("  largest error", float(np.max(np.abs(ours - expected) / (1 + np.abs(expected)))), 1e-4, "relative")


def at_scale(bench: Bench) -> None:
    tenth = import_and_run_far_graph(bench, "tenth", 10)
    large = import_and_run_far_graph(bench, "large", 1)
    seconds = [sum(run.seconds for run in runs) for runs in (tenth, large)]
    cpu = [sum(run.result["usage"]["cpu_s"] for run in runs) for runs in (tenth, large)]
    bench.at_most("the large graph, against its tenth", seconds[1] / seconds[0], 12, "times")
    print(f"     in processor time: {cpu[1] / cpu[0]:.2f} times")
    # Time and the stored graph grow with the nodes and with the edges, most of which a halo row follows.
    low, high = PAPERS_NODES / LARGE_NODES, 2 * PAPERS_EDGES / LARGE_EDGES
    stored = int(large[0].result["graph"]["size_bytes"])
    disk = (stored + int(large[1].result["usage"]["written_bytes"])) / 1e9
    print(f"     an estimate for papers100M's shape, if it partitions as well: {low * disk:.0f} to", end=" ")
    print(f"{high * disk:.0f} GB of disk, {low * seconds[1] / 60:.0f} to {high * seconds[1] / 60:.0f} minutes")


def admit_papers(bench: Bench) -> None:
    """The files are sparse. A budget that is too small is refused with the least that is admitted."""
    np.lib.format.open_memmap(bench.scratch / "papers-x.npy", "w+", np.float32, (PAPERS_NODES, 128))
    np.lib.format.open_memmap(bench.scratch / "papers-edges.npy", "w+", np.int64, (2, PAPERS_EDGES))
    files = ["--edges", "papers-edges.npy", "--features", "papers-x.npy", "--undirected"]
    command = [str(ORRERY), "--data-dir", "data", "gnn", "import", "--name", "papers", *files, "--memory", "256MiB"]
    refusal = subprocess.run(command, cwd=bench.scratch, text=True, capture_output=True, check=False).stderr
    least = re.search(r"the minimum is --memory (\d+)MiB", refusal) or sys.exit(refusal)
    bench.at_most("the least budget for papers100M's shape", int(least[1]), 2048, "MiB")


def on_products(bench: Bench, parts: set[str]) -> None:
    imported = import_graph(bench)
    graph = imported.result["graph"]
    bench.at_most("import", imported.seconds, 60, "s")
    if "metis" in parts:
        bench.at_most("cut, against plain METIS", graph["edge_cut"] / metis_cut(graph["partitions"]), 1.1, "times")
    if "pyg" in parts:
        against_pyg(bench)
    if "mmap" in parts:
        for layers in DEPTHS:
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
    bench.run("gnn", "delete", "--graph", "products")


def measure(bench: Bench) -> None:
    with_products = {"metis", "pyg", "mmap", "capped", "lookup"}
    others = {"random": without_communities, "large": at_scale, "papers": admit_papers}
    parts = set(sys.argv[1:]) or with_products | others.keys()
    make_inputs()
    if parts & with_products:
        on_products(bench, parts)
    for name, part in others.items():
        if name in parts:
            part(bench)


if __name__ == "__main__":
    main(measure)
