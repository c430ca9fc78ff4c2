"""Speed and memory of the packet network, and what its shortcuts change.

Whole headlines take minutes each, so they run only if FULL is set; otherwise they get a tenth of their bytes.
"""

import os

import headline
from harness import Bench, Run, main

# What ns-3 sends in a second at best on the headline's tori, on the same class of machine.
NS3_PACKETS_PER_SECOND = 39_000
LONG_FLOWS = ["simulate", "--collective", "all_reduce", "--size", "2GiB", "--phys-topo", "fattree:32,oversub=2"]


def against_ns3(run: Run) -> float:
    return int(run.result["packets"]["data_packets"]) / NS3_PACKETS_PER_SECOND / run.seconds


def check_change(bench: Bench, quick: Run, plain: Run) -> None:
    def figures(run: Run) -> list[int]:
        counts = (run.result["packets"][name] for name in ("data_packets", "ecn_marks", "pfc_pauses"))
        return [int(figure) for figure in (run.result["wall_ns"], *counts)]

    changes = [abs(own - true) / max(true, 1) for own, true in zip(figures(quick), figures(plain), strict=True)]
    bench.at_most("  change by shortcuts, in time or counts", 100 * max(changes), 1, "%")


def measure(bench: Bench) -> None:
    for control in ("dcqcn", "hpcc"):
        command: list[object] = [*LONG_FLOWS, "--rate-control", control]
        bench.run("jobs", "list")
        quick, plain = bench.run(*command), bench.run(*command, "--no-shortcuts")
        bench.at_least(f"long flows under {control}, against every packet", plain.seconds / quick.seconds, 10, "times")
        check_change(bench, quick, plain)

    full = bool(os.environ.get("FULL"))
    for fabric in headline.FABRICS:
        command = [*headline.command(bench.scratch, "packet", fabric), "--comm-scale", 1 if full else 0.1]
        plain = bench.run(*command, "--no-shortcuts")
        bench.at_least(f"{fabric}: plain loop, against ns-3", against_ns3(plain), 80, "times")
        quick, megabytes = bench.on_fresh_server(*command)
        check_change(bench, quick, plain)
        bench.at_most("  peak memory", megabytes, 500, "MB")
        if full:
            bench.at_least("  headline, against ns-3", against_ns3(quick), 750, "times")


if __name__ == "__main__":
    main(measure)
