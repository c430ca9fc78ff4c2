"""Speed and memory of reading a 1 GB profiler trace, and the accuracy of the path from a trace to a calibration."""

from pathlib import Path

from harness import Bench, main

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/traces/cifar10"
KERNELS_IN_STEP = 20_000

# One operator as PyTorch writes it: its span, the launch, the kernel and the two ends of their arrow.
OPERATOR = """  {
    "ph": "X", "cat": "cpu_op", "name": "aten::addmm", "pid": 4242, "tid": 4242,
    "ts": %(ts)d.125, "dur": 14.250,
    "args": {
      "External id": %(id)d,"Record function id": 0, "Concrete Inputs": ["", "", "", "1", "1"], \
"Input type": ["float", "float", "float", "Scalar", "Scalar"], "Input Dims": [[1024], [64, 2048], [2048, 1024], [], []]
    }
  },
  {
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4242, "tid": 4242,
    "ts": %(ts)d.500, "dur": 5.500,
    "args": {
      "External id": %(id)d, "cbid": 211, "correlation": %(id)d
    }
  },
  {
    "ph": "s", "id": %(id)d, "pid": 4242, "tid": 4242, "ts": %(ts)d.500, "cat": "ac2g", "name": "ac2g"
  },
  {
    "ph": "X", "cat": "kernel", "name": "ampere_sgemm_128x64_tn_%(kind)d", "pid": 0, "tid": 7,
    "ts": %(start)d.750, "dur": 16.000,
    "args": {
      "External id": %(id)d, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": %(id)d,
      "registers per thread": 122, "shared memory": 12544, "blocks per SM": 1.185185, "warps per SM": 4.740741,
      "grid": [8, 1, 16], "block": [128, 1, 1], "est. achieved occupancy %%": 7
    }
  },
  {
    "ph": "f", "id": %(id)d, "pid": 0, "tid": 7, "ts": %(start)d.750, "cat": "ac2g", "name": "ac2g", "bp": "e"
  },
"""
STEP = '  {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#%d", "tid": 4242, "ts": %d, "dur": %d},\n'


def write_large_trace(path: Path, size: float = 1e9) -> None:
    with path.open("w") as file:
        file.write('{"traceEvents": [\n')
        step = 0
        while file.tell() < size:
            first = step * KERNELS_IN_STEP
            for index in range(first, first + KERNELS_IN_STEP):
                ts = 7_000_000_000_000 + 20 * index
                file.write(OPERATOR % {"id": index, "ts": ts, "start": ts + 2, "kind": index % 97})
            file.write(STEP % (step, 7_000_000_000_000 + 20 * first, 20 * KERNELS_IN_STEP))
            step += 1
        file.write('  {"ph": "i", "name": "Record Window End"}\n]}\n')


def large_trace(bench: Bench) -> None:
    path = bench.scratch / "large.json"
    write_large_trace(path)
    run, megabytes = min(
        (bench.on_fresh_server("trace", "summary", path) for _ in range(3)), key=lambda r: r[0].seconds
    )
    compute = run.result["ranks"][0]["steps"][1]["compute_ms"]
    bench.at_most("compute of a step of a 1 GB trace", abs(compute - 0.016 * KERNELS_IN_STEP), 1e-6, "ms off")
    bench.at_least("  its summary", path.stat().st_size / 1e6 / run.seconds, 300, "MB/s")
    bench.at_least("  for each second of the server's CPU", path.stat().st_size / 1e6 / run.cpu_seconds, 300, "MB")
    bench.at_most("  peak memory", megabytes, 1000, "MB")
    path.unlink()


def example(bench: Bench) -> None:
    step = bench.run("calibrate", "step", EXAMPLE).result
    error = abs(step["simulation"]["step_ms"] / step["real_step_ms"] - 1)
    bench.at_most("the example's step at its own scale", 100 * error, 1.5, "% off")
    bench.run("trace", "convert", EXAMPLE, "-o", "chakra")
    converted = int(bench.run("simulate", "--workload", "chakra").result["ranks"][0]["compute_ns"]) / 1e6
    traced = sum(one["compute_ms"] for one in bench.run("trace", "summary", EXAMPLE).result["ranks"][0]["steps"])
    bench.at_most("  compute of its Chakra files against its summary", 100 * abs(converted / traced - 1), 0.1, "% off")


def round_trip(bench: Bench) -> None:
    """Eight ranks on links of 25 GB/s and 2 us, two links apart."""
    network = ("--phys-topo", "switch:8,bw=200Gbps,lat=2us", "--backend", "analytical", "--topo", "auto:1d")
    rows = ["size,time (ns)"]
    for size in (256 << shift for shift in range(0, 23, 2)):
        result = bench.run("simulate", "--collective", "all_reduce", "--size", size, *network).result
        rows.append(f"{size},{result['wall_ns']}")
    (bench.scratch / "log.csv").write_text("\n".join(rows))
    table = bench.run("calibrate", "network", "log.csv", "--collective=all_reduce", "--world=8").result["tables"][0]
    bench.at_most("latency recovered from a simulated log", 100 * abs(table["step_latency_us"] / 4 - 1), 2, "% off")
    bench.at_most("  bandwidth", 100 * abs(table["bus_gb_per_s"] / 25 - 1), 2, "% off")


def measure(bench: Bench) -> None:
    large_trace(bench)
    example(bench)
    round_trip(bench)


if __name__ == "__main__":
    main(measure)
