"""Ten times the input must take at most 12 times the processor time and memory. Name cases to run only those.

Each case writes an input `scale` times its usual size, and returns the command that works on it.
"""

from __future__ import annotations

import json
import random
import shutil
import struct
import sys
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import bench_traces
import headline
from harness import Bench, main

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SPOT = f"spot --profile {EXAMPLES}/spot/profile.yaml"
MODEL = "--model llama3-70b --cluster dgx-h100 --tp 8 --pp 4 --zero 1"
# Rings over so many ranks are past the default limit, which a dry run checks too.
ONLY_READ = f"--dry-run --max-events {10**18}"

Case = Callable[[Bench, int], str]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__] = function
    return function


def write(bench: Bench, name: str, header: str, rows: Iterable[object]) -> str:
    with (bench.scratch / name).open("w") as file:
        file.write(header + "\n")
        file.writelines(f"{row}\n" for row in rows)
    return name


@case
def chakra(bench: Bench, scale: int) -> str:
    (bench.scratch / "steps.0.et").write_bytes(headline.trace(0, steps=12 * scale))
    return "simulate --workload steps --virtual-world 8 --backend analytical"


@case
def trace_summary(bench: Bench, scale: int) -> str:
    bench_traces.write_large_trace(bench.scratch / "trace.json", 4e7 * scale)
    return "trace summary trace.json"


@case
def trace_replay(bench: Bench, scale: int) -> str:
    trace_summary(bench, scale)
    return "simulate --workload trace.json"


@case
def trace_convert(bench: Bench, scale: int) -> str:
    trace_summary(bench, scale)
    return "trace convert trace.json -o out"


@case
def topology_text(bench: Bench, scale: int) -> str:
    bench.run("topology", f"torus:32x32x{20 * scale}", "-o", "fabric.txt")
    return f"simulate --collective barrier --phys-topo fabric.txt {ONLY_READ}"


@case
def groups_json(bench: Bench, scale: int) -> str:
    world = 100_000 * scale
    (bench.scratch / "one.0.et").write_bytes(headline.trace(0, steps=1))
    groups = {str(first + 1): list(range(first, first + 8)) for first in range(0, world, 8)}
    write(bench, "groups.json", json.dumps(groups), [])
    return f"simulate --workload one --virtual-world {world} --comm-group groups.json {ONLY_READ}"


@case
def benchmark_log(bench: Bench, scale: int) -> str:
    sizes = range(1024, 1024 * 60_000 * scale, 1024)
    log = write(bench, "log.csv", "size,time (ns)", (f"{size},{20_000 + size // 25}" for size in sizes))
    return f"calibrate network {log} --collective all_reduce --world 8"


@case
def runs_table(bench: Bench, scale: int) -> str:
    runs = [f"{1024 * i},16,8,{8 * j},64,{900 * i / j}" for i in range(1, 6) for j in (1, 2)] * 20 * scale
    table = write(bench, "runs.csv", "hidden,heads,layers,gpus,global_batch,iteration_ms", runs)
    return f"calibrate runs {table} --cluster dgx-a100"


def on_trace(name: str, minutes: int) -> str:
    return f"{SPOT} --spot-instance-trace {name} --duration {minutes}min"


@case
def spot_events(bench: Bench, scale: int) -> str:
    minutes = 80_000 * scale
    adds = (f"{60_000 * i},add,n{i}" for i in range(minutes))
    rows = (add if i < 24 else f"{add}\n{60_000 * i},remove,n{i - 24}" for i, add in enumerate(adds))
    return on_trace(write(bench, "events.csv", "time,event,name", rows), minutes)


@case
def spot_ticks(bench: Bench, scale: int) -> str:
    counts = [24 + i % 3 for i in range(140_000 * scale)]
    text = json.dumps({"metadata": {"gap_seconds": 60}, "data": counts})
    return on_trace(write(bench, "ticks.json", text, []), len(counts))


@case
def spot_counts(bench: Bench, scale: int) -> str:
    minutes, start = 80_000 * scale, datetime.fromisoformat("2024-01-01")
    rows = (f"{start + timedelta(minutes=i):%Y-%m-%d, %H:%M:%S}, {24 + i % 3}" for i in range(minutes))
    return on_trace(write(bench, "counts.csv", "date,time,count", rows), minutes)


@case
def spot_runs(_: Bench, scale: int) -> str:
    return f"{SPOT} --removal-probability 0.1 --runs {12_000 * scale}"


@case
def spot_fit(bench: Bench, scale: int) -> str:
    rows = (f"{1 + i % 8},{600 + 12_000 / (1 + i % 8) + i % 7}" for i in range(50_000 * scale))
    table = write(bench, "measured.csv", "pipelines,step_ms", rows)
    return f"spot fit {table} --profile {EXAMPLES}/spot/profile.yaml --name fit --replace"


@case
def model_batch(_: Bench, scale: int) -> str:
    return f"simulate {MODEL} --dp 2 --global-batch {800 * scale}"


@case
def model_gpus(_: Bench, scale: int) -> str:
    return f"simulate {MODEL} --dp {1024 * scale}"


@case
def model_files(_: Bench, scale: int) -> str:
    return f"workload generate {MODEL} --global-batch {64 * scale} -o out"


@case
def flow(bench: Bench, scale: int) -> str:
    (bench.scratch / "flows.0.et").write_bytes(headline.trace(0, steps=2 * scale))
    return "simulate --workload flows --virtual-world 16 --phys-topo fattree:16 --backend flow --no-shortcuts"


@case
def packet(_: Bench, scale: int) -> str:
    fabric = "--phys-topo fattree:16 --topo dims:4x4 --backend packet --no-shortcuts"
    return f"simulate --collective all_reduce --size {64 * scale}MiB {fabric}"


@case
def sweep(_: Bench, scale: int) -> str:
    sizes = ",".join(f"{size + 1}KiB" for size in range(300 * scale))
    return f"sweep --vary size={sizes} -- simulate --collective all_reduce --world 4"


@case
def report(bench: Bench, scale: int) -> str:
    run = f"simulate {MODEL} --global-batch {24 * scale} --timeline timeline.json --detach"
    job = bench.run(*run.split()).result["id"]
    bench.run("jobs", "watch", job)
    return f"report {job}"


@case
def gnn_import(bench: Bench, scale: int) -> str:
    nodes, dice = 30_000 * scale, random.Random(1)
    edges = (f"{node},{(node + dice.randrange(1000)) % nodes}" for node in range(nodes) for _ in range(10))
    write(bench, "edges.csv", "source,target", edges)
    write(bench, "features.csv", "a,b,c,d,e,f,g,h", (",".join([f"{dice.random():.3f}"] * 8) for _ in range(nodes)))
    return f"gnn import --name graph --edges edges.csv --features features.csv --undirected --partitions {2 * scale}"


@case
def gnn_infer(bench: Bench, scale: int) -> str:
    bench.run(*gnn_import(bench, scale).split())
    index, data = {}, b""
    for layer, (inputs, outputs) in enumerate(pairwise([8, 256, 256, 8])):
        weights = struct.pack("<f", 1 / inputs) * (inputs * outputs)
        for name in ("lin_l", "lin_r"):
            entry = {"dtype": "F32", "shape": [outputs, inputs], "data_offsets": [len(data), len(data) + len(weights)]}
            index[f"convs.{layer}.{name}.weight"] = entry
            data += weights
    header = json.dumps(index).encode()
    (bench.scratch / "sage.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    return "gnn infer --graph graph --model sage.safetensors --plain-stack --name scores"


def cost(bench: Bench, command: str) -> tuple[float, float]:
    """Processor seconds beyond those of the smallest job, and peak MB. A GNN worker reports its own."""
    shutil.rmtree(bench.scratch / "out", ignore_errors=True)
    run, megabytes = bench.on_fresh_server(*command.split())
    if usage := run.result.get("usage"):
        return usage["cpu_s"], int(usage["peak_memory_bytes"]) / 1e6
    least, _ = bench.on_fresh_server("topology", "switch:2")
    return run.cpu_seconds - least.cpu_seconds, megabytes


def least_cost(bench: Bench, command: str) -> tuple[float, float]:
    seconds, megabytes = zip(*(cost(bench, command) for _ in range(2)), strict=True)
    return min(seconds), min(megabytes)


def measure(bench: Bench) -> None:
    for name in sys.argv[1:] or CASES:
        usual, large = (least_cost(bench, CASES[name](bench, scale)) for scale in (1, 10))
        bench.at_most(f"{name}, from {usual[0]:.2f} to {large[0]:.2f} s", large[0] / usual[0], 12, "times")
        bench.at_most(f"  from {usual[1]:.0f} to {large[1]:.0f} MB", large[1] / usual[1], 12, "times")


if __name__ == "__main__":
    main(measure)
