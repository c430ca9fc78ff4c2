"""Time layer-wise full-graph GraphSAGE inference in PyTorch Geometric on the CPU.

  pyg_baseline.py model GRAPH MODEL.pt --layers 3    write a seeded state_dict
  pyg_baseline.py prepare GRAPH                      write the CSR that `run` reads
  pyg_baseline.py run GRAPH MODEL.pt OUT.npy [--mode mmap] [--cold]
  pyg_baseline.py sample GRAPH MODEL.pt ID...        print a few nodes' output

GRAPH holds edge_index.npy, x.npy and y.npy, as make_graph.py writes them.
`prepare` and `run` each print one JSON line of seconds and peak memory.

`run` gives SAGEConv a sparse CSR adjacency, so PyG aggregates with one fused
sparse-dense product and neither samples nor builds per-edge messages. It does
--block-rows target nodes per call; 0 means the whole graph in one call.
Mode `memory` holds everything in RAM. Mode `mmap` maps the adjacency, the
features and every layer's output from files and leaves paging to the kernel.
"""

from __future__ import annotations

import argparse
import json
import mmap
import os
import resource
import tempfile
import time
import warnings
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.format import open_memmap
from torch_geometric.nn import SAGEConv

INDPTR_FILE = "csr_indptr.npy"
INDICES_FILE = "csr_indices.npy"
CHUNK = 1 << 22


class Sage(torch.nn.Module):
    """A stack of mean-aggregating SAGEConv layers, stored as `convs.N.*`."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList(SAGEConv(a, b) for a, b in pairwise(widths))

    @classmethod
    def from_file(cls, path: Path) -> Sage:
        """Load a state_dict, taking depth and widths from its shapes."""
        state = torch.load(path, map_location="cpu", weights_only=True)
        depth = sum(key.endswith(".lin_l.weight") for key in state)
        shapes = [state[f"convs.{i}.lin_l.weight"].shape for i in range(depth)]
        model = cls([shapes[0][1], *(shape[0] for shape in shapes)])
        model.load_state_dict(state)
        return model.eval()


class Stopwatch:
    """Wall and CPU seconds (all threads, user plus system) since construction."""

    def __init__(self) -> None:
        self._wall = time.perf_counter()
        self._cpu = time.process_time()

    def read(self, name: str) -> dict[str, float]:
        """Return both readings under keys that start with `name`."""
        return {
            f"{name}_s": round(time.perf_counter() - self._wall, 2),
            f"{name}_cpu_s": round(time.process_time() - self._cpu, 2),
        }


def report(fields: dict[str, Any]) -> None:
    """Print `fields` and this process's resource use as one JSON line."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    totals = {
        "peak_rss_mib": usage.ru_maxrss // 1024,
        "process_user_s": round(usage.ru_utime, 2),
        "process_system_s": round(usage.ru_stime, 2),
        "disk_read_mib": usage.ru_inblock // 2048,
    }
    print(json.dumps(fields | totals))


def evict(path: Path) -> None:
    """Drop one file from the page cache."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def as_tensor(array: np.ndarray, random_access: bool = False) -> torch.Tensor:
    """Share `array` with torch, optionally turning off read-ahead on its mapping."""
    if random_access and isinstance(array.base, mmap.mmap):
        array.base.madvise(mmap.MADV_RANDOM)
    return torch.from_numpy(array)


def make_model(args: argparse.Namespace) -> None:
    """Write an untrained model that fits the graph's features and classes."""
    features = np.load(args.graph / "x.npy", mmap_mode="r").shape[1]
    classes = int(np.load(args.graph / "y.npy").max()) + 1
    torch.manual_seed(args.seed)
    model = Sage([features, *[args.hidden] * (args.layers - 1), classes])
    torch.save(model.state_dict(), args.model)


def prepare(args: argparse.Namespace) -> None:
    """Write the CSR whose row i lists the sources of i's incoming edges."""
    watch = Stopwatch()
    nodes = np.load(args.graph / "x.npy", mmap_mode="r").shape[0]
    sources, targets = np.load(args.graph / "edge_index.npy", mmap_mode="r")
    keys = np.empty(len(sources), dtype=np.int64)
    for start in range(0, len(keys), CHUNK):
        part = slice(start, start + CHUNK)
        keys[part] = targets[part].astype(np.int64) * nodes + sources[part]
    keys.sort()
    index_type = np.int32 if max(nodes, len(keys)) < 2**31 else np.int64
    indptr = np.searchsorted(keys, np.arange(nodes + 1) * nodes)
    np.save(args.graph / INDPTR_FILE, indptr.astype(index_type))
    np.save(args.graph / INDICES_FILE, np.remainder(keys, nodes, out=keys).astype(index_type))
    report({"nodes": nodes, "edges": len(keys), **watch.read("prepare")})


def apply_block(
    conv: SAGEConv, x: torch.Tensor, indptr: torch.Tensor, indices: torch.Tensor, rows: slice
) -> torch.Tensor:
    """Return the layer's output, before activation, for the target nodes `rows`."""
    offsets = indptr[rows.start : rows.stop + 1]
    columns = indices[int(offsets[0]) : int(offsets[-1])]
    adjacency = torch.sparse_csr_tensor(
        offsets - offsets[0],
        columns,
        torch.ones(len(columns)),
        size=(len(offsets) - 1, len(x)),
        check_invariants=False,
    )
    return conv((x, x[rows]), adjacency)


@torch.inference_mode()
def run(args: argparse.Namespace) -> None:
    """Run every layer over every node and write the last layer's output."""
    torch.set_num_threads(args.threads)
    mapped = args.mode == "mmap"
    inputs = [args.graph / name for name in (INDPTR_FILE, INDICES_FILE, "x.npy")]
    if not all(path.exists() for path in inputs):
        raise SystemExit(f"{args.graph} lacks x.npy or its CSR; run `prepare` first")
    if args.cold:
        for path in inputs:
            evict(path)
    model = Sage.from_file(args.model)

    total = Stopwatch()
    mmap_mode = "r" if mapped else None
    indptr, indices = (as_tensor(np.load(path, mmap_mode=mmap_mode)) for path in inputs[:2])
    x = as_tensor(np.load(inputs[2], mmap_mode=mmap_mode), args.no_readahead)
    timings = total.read("load")
    nodes = len(x)
    step = args.block_rows or nodes

    inference = Stopwatch()
    layer_seconds = []
    with tempfile.TemporaryDirectory(dir=args.out.parent) as scratch:
        for depth, conv in enumerate(model.convs, start=1):
            layer = Stopwatch()
            last = depth == len(model.convs)
            shape = (nodes, conv.out_channels)
            if mapped:
                path = args.out if last else Path(scratch) / f"layer{depth}.npy"
                array = open_memmap(path, mode="w+", dtype=np.float32, shape=shape)
            else:
                array = np.empty(shape, dtype=np.float32)
            out = torch.from_numpy(array)
            for start in range(0, nodes, step):
                rows = slice(start, min(start + step, nodes))
                block = apply_block(conv, x, indptr, indices, rows)
                out[rows] = block if last else block.relu_()
                del block
            x = as_tensor(array, args.no_readahead)
            layer_seconds.append(layer.read("layer")["layer_s"])
        timings |= inference.read("infer")
        if not mapped:
            np.save(args.out, x.numpy())
        timings |= total.read("total")

    settings = {
        "mode": args.mode,
        "layers": len(model.convs),
        "block_rows": args.block_rows,
        "threads": args.threads,
        "cold": args.cold,
    }
    report({**settings, **timings, "layer_s": layer_seconds})


@torch.inference_mode()
def sample(args: argparse.Namespace) -> None:
    """Print the output for a few nodes of a graph that lists each undirected edge once, as a row."""
    model = Sage.from_file(args.model)
    x, ends = (np.load(args.graph / name, mmap_mode="r") for name in ("x.npy", "edge_index.npy"))
    reached = np.zeros(len(x), bool)
    reached[args.ids] = True
    for _ in model.convs:
        chunks = np.array_split(ends, -(-len(ends) // CHUNK))
        edges = np.concatenate([chunk[reached[chunk[:, 0]] | reached[chunk[:, 1]]] for chunk in chunks])
        reached[edges] = True
    nodes = np.flatnonzero(reached)
    edge_index = torch.from_numpy(np.searchsorted(nodes, np.concatenate([edges, edges[:, ::-1]]).T))
    rows = torch.from_numpy(x[nodes]).float()
    for depth, conv in enumerate(model.convs):
        rows = conv(rows.relu() if depth else rows, edge_index)
    print(json.dumps(rows[np.searchsorted(nodes, args.ids)].tolist()))


def parse_args() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("model", help=make_model.__doc__)
    command.add_argument("graph", type=Path)
    command.add_argument("model", type=Path)
    command.add_argument("--layers", type=int, default=2)
    command.add_argument("--hidden", type=int, default=256)
    command.add_argument("--seed", type=int, default=0)
    command.set_defaults(action=make_model)

    command = commands.add_parser("prepare", help=prepare.__doc__)
    command.add_argument("graph", type=Path)
    command.set_defaults(action=prepare)

    command = commands.add_parser("sample", help=sample.__doc__)
    command.add_argument("graph", type=Path)
    command.add_argument("model", type=Path)
    command.add_argument("ids", type=int, nargs="+")
    command.set_defaults(action=sample)

    command = commands.add_parser("run", help=run.__doc__)
    command.add_argument("graph", type=Path)
    command.add_argument("model", type=Path)
    command.add_argument("out", type=Path)
    command.add_argument("--mode", choices=("memory", "mmap"), default="memory")
    command.add_argument("--block-rows", type=int, default=8192)
    command.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    command.add_argument("--cold", action="store_true", help="evict the inputs from the cache")
    command.add_argument("--no-readahead", action="store_true", help="MADV_RANDOM on mapped rows")
    command.set_defaults(action=run)
    return parser.parse_args()


def main() -> None:
    """Dispatch to the chosen command."""
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
    warnings.filterwarnings("ignore", message="The given NumPy array is not writable")
    args = parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
