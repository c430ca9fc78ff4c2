"""Speed and memory of the analytical and flow networks, and the delay that the service adds."""

import statistics

import headline
from harness import Bench, main

SMALL = ["simulate", "--collective", "all_reduce", "--size", "1MiB", "--phys-topo", "switch:8"]
LARGE = ["simulate", "--collective", "all_reduce", "--size", "1GiB", "--phys-topo", "fattree:16384"]


def from_no_server(bench: Bench) -> float:
    bench.run("server", "stop")
    return bench.run(*SMALL).seconds


def measure(bench: Bench) -> None:
    cold = statistics.median(from_no_server(bench) for _ in range(5))
    bench.at_most("small simulation, no server running", 1000 * cold, 500, "ms")
    warm = statistics.median(bench.run(*SMALL).seconds for _ in range(21))
    bench.at_most("small simulation, server running", 1000 * warm, 50, "ms")

    runs = [("analytical", "torus", 0.76)] + [("flow", fabric, 5.0) for fabric in headline.FABRICS]
    for backend, fabric, seconds in runs:
        run, megabytes = bench.on_fresh_server(*headline.command(bench.scratch, backend, fabric))
        bench.at_most(f"headline, {backend}, {fabric}", run.seconds, seconds, "s")
        bench.at_most("  peak memory", megabytes, 300, "MB")

    run, megabytes = bench.on_fresh_server(*LARGE, "--topo", "dims:8x32x64")
    bench.at_most("1 GiB all-reduce on 16,384 GPUs, flow", run.seconds, 60, "s")
    bench.at_most("  peak memory", megabytes, 4000, "MB")

    for kind, world, backend, seconds in (
        ("all_reduce", 131072, "analytical", 1),
        ("all_to_all", 8192, "analytical", 1),
        ("all_reduce", 16384, "flow", 10),
    ):
        where = ("--cluster", "dgx-h100", "--world", str(world), "--backend", backend)
        run, megabytes = bench.on_fresh_server("simulate", "--collective", kind, "--size", "1GiB", *where)
        bench.at_most(f"NCCL's 1 GiB {kind} on {world:,} GPUs, {backend}", run.seconds, seconds, "s")
        bench.at_most("  peak memory", megabytes, 1000, "MB")


if __name__ == "__main__":
    main(measure)
