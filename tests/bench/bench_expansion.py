"""Predicts real jobs on 4 and 8 ranks from their traces on 2. Each rank has a network namespace with a shaped link.

It needs root, `ip` and `tc`. ORRERY_TRACES names a folder that keeps the traces, and whose earlier ones are used again.
"""

import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, main

JOB = Path(__file__).with_name("scaled_job.py")
RATE = "80mbit"
WORLDS = (2, 4, 8)


def system(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextlib.contextmanager
def hosts(count: int) -> Iterator[list[str]]:
    """Namespaces on one bridge, which has a namespace of its own. Each sends at RATE."""
    switch, *names = (f"orrery-{os.getpid()}-{index}" for index in range(count + 1))
    with contextlib.ExitStack() as stack:
        for name in (switch, *names):
            system(f"ip netns add {name}")
            stack.callback(system, f"ip netns delete {name}")
        system(f"ip -n {switch} link add name br0 up type bridge")
        for rank, name in enumerate(names):
            system(f"ip -n {switch} link add name port{rank} type veth peer name eth0 netns {name}")
            system(f"ip -n {switch} link set dev port{rank} master br0 up")
            system(f"ip -n {name} address add 10.77.0.{rank + 1}/24 dev eth0")
            system(f"ip -n {name} link set dev eth0 up")
            system(f"ip -n {name} link set dev lo up")
            system(f"tc -n {name} qdisc add dev eth0 root tbf rate {RATE} burst 16kb limit 8mb")
        yield names


def record(job: str, names: list[str], folder: Path) -> None:
    folder.mkdir(parents=True)
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "eth0", "PYTHONWARNINGS": "ignore", "KINETO_LOG_LEVEL": "6"}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank, name in enumerate(names):
            command = ["ip", "netns", "exec", name, "python3", JOB, job, str(rank), str(len(names)), folder]
            ranks.append(stack.enter_context(subprocess.Popen(command, env=environment)))
            stack.callback(ranks[-1].kill)
        if any(rank.wait(timeout=600) for rank in ranks):
            sys.exit(f"{job} failed on {len(names)} ranks")


def measured_ms(bench: Bench, folder: Path) -> float:
    """The median step. The first is slow to start, and the last is a stub."""
    steps = bench.run("trace", "summary", folder).result["ranks"][0]["steps"][1:-1]
    return statistics.median(step["step_ms"] for step in steps)


def measure(bench: Bench) -> None:
    root = Path(os.environ.get("ORRERY_TRACES", bench.scratch)).resolve()
    for job in ("ddp", "fsdp", "pipeline"):
        folders = {world: root / f"{job}-{world}" for world in WORLDS}
        for world, folder in folders.items():
            if not folder.exists():
                with hosts(world) as names:
                    record(job, names, folder)
        small = folders.pop(WORLDS[0])
        print(f"     {job} on {WORLDS[0]} ranks: measured {measured_ms(bench, small):.0f} ms")
        for world, folder in folders.items():
            result = bench.run("simulate", "--workload", small, "--virtual-world", world).result
            real, step = measured_ms(bench, folder), result["step_ms"]
            low, high = result["prediction"]["low_ms"], result["prediction"]["high_ms"]
            name = f"{job} on {world} ranks"
            print(f"     {name}: predicted {step:.0f} ms ({low:.0f} to {high:.0f}), measured {real:.0f} ms")
            bench.at_most(f"{name}, error", 100 * abs(step / real - 1), 10, "%")
            bench.at_most(f"{name}, outside its range by", max(low - real, real - high, 0), 0, "ms")


if __name__ == "__main__":
    main(measure)
