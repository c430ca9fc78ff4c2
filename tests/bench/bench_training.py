"""Speed and memory of generated models, plans and sweeps."""

import os

from harness import Bench, main

LLAMA_405B = "simulate --model llama3-405b --cluster dgx-h100 --tp 8 --pp 16 --dp 128 --interleave 8"
LLAMA_405B += " --global-batch 2048 --sequence-parallel --zero 1"
PLAN = "plan --model llama3-70b --cluster dgx-h100 --gpus 1024 --global-batch 1024"
DEEPSEEK = "plan --model deepseek-v3 --cluster dgx-h100 --gpus 2048 --precision fp8 --seq-len 4096 --global-batch 8192"
THREE_CLUSTERS = PLAN + " --cluster dgx-b200 --cluster gb200-nvl72 --tokens 15T --price 3 --gpu-mtbf 50000h"
SWEEP = "sweep --vary tp=4,8 --vary pp=2,4 --vary zero=1,3 --vary micro-batch=1,2 --vary recompute=none,full"
SWEEP += " --vary global-batch=512,1024 -- simulate --backend flow --model llama3-70b --cluster dgx-h100 --gpus 512"


def sweep_seconds(bench: Bench, cores: int) -> float:
    """A new server takes the cores of the process that starts it."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    seconds = bench.on_fresh_server(*SWEEP.split())[0].seconds
    os.sched_setaffinity(0, allowed)
    return seconds


def measure(bench: Bench) -> None:
    for backend, seconds in (("analytical", 1), ("flow", 60)):
        run, megabytes = bench.on_fresh_server(*LLAMA_405B.split(), "--backend", backend)
        bench.at_most(f"Llama 3 405B on 16,384 GPUs, {backend}", run.seconds, seconds, "s")
        bench.at_most("  peak memory", megabytes, 4000, "MB")
    for name, command in (
        ("Llama 3 70B on 1,024 GPUs", PLAN),
        ("the same on three clusters", THREE_CLUSTERS),
        ("DeepSeek-V3 on 2,048 GPUs in FP8", DEEPSEEK),
    ):
        bench.at_most(f"plan for {name}", bench.run(*command.split()).seconds, 20, "s")
    bench.at_least("sweep on 2 cores against 1", sweep_seconds(bench, 1) / sweep_seconds(bench, 2), 1.8, "times")


if __name__ == "__main__":
    main(measure)
