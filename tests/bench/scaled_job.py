"""One rank of a real PyTorch job on gloo, whose layers sleep instead of computing, so that ranks share no core.

scaled_job.py ddp|fsdp|pipeline RANK WORLD FOLDER
"""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.profiler import ProfilerActivity, profile, schedule

LAYERS = 4
PARAMETERS = 300_000  # of a layer
WIDTH = 1024
ROWS = 128  # of a micro-batch
FORWARD_SECONDS = 0.05  # of a layer; its backward pass takes twice that
STAGES = 2
MICRO_BATCHES = 4
STEPS = 7


def sleep_in_operators() -> torch.library.Library:
    """Replaces the kernels of one activation, so that the profiler records real operators of a known length."""

    def forward(x):
        time.sleep(FORWARD_SECONDS)
        return x.clone()

    def backward(gradient, _):
        time.sleep(2 * FORWARD_SECONDS)
        return gradient.clone()

    library = torch.library.Library("aten", "IMPL")
    library.impl("hardsigmoid", forward, "CPU")
    library.impl("hardsigmoid_backward", backward, "CPU")
    return library


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(PARAMETERS))

    def forward(self, x):
        return nn.functional.hardsigmoid(x * self.weight[:WIDTH])


def layers(count):
    return nn.Sequential(*(Layer() for _ in range(count)))


def whole_model(model):
    return model, lambda: model(torch.ones(ROWS, WIDTH)).sum().backward()


def ddp():
    return whole_model(nn.parallel.DistributedDataParallel(layers(LAYERS)))


def fsdp():
    model, mesh = layers(LAYERS), init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return whole_model(model)


def pipeline():
    """Two stages; any further ranks are their replicas."""
    mesh = init_device_mesh("cpu", (STAGES, dist.get_world_size() // STAGES), mesh_dim_names=("pp", "dp"))
    index, model = mesh["pp"].get_local_rank(), layers(LAYERS // STAGES)
    if mesh["dp"].size() > 1:
        model = nn.parallel.DistributedDataParallel(model, process_group=mesh["dp"].get_group())
    given, made = torch.ones(ROWS, WIDTH, requires_grad=index > 0), torch.ones(ROWS, WIDTH, requires_grad=True)
    stage = PipelineStage(model, index, STAGES, torch.device("cpu"), given, made, group=mesh["pp"].get_group())
    plan = Schedule1F1B(stage, MICRO_BATCHES, loss_fn=lambda output, target: (output - target).sum())
    batch = torch.ones(ROWS * MICRO_BATCHES, WIDTH)
    return model, lambda: plan.step(batch) if index == 0 else plan.step(target=batch)


def main(job, rank, world, folder):
    torch.set_num_threads(1)
    _kernels = sleep_in_operators()
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=world)
    model, both_passes = {"ddp": ddp, "fsdp": fsdp, "pipeline": pipeline}[job]()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.0)
    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=2, warmup=1, active=STEPS + 1),
        record_shapes=True,
    ) as profiler:
        for _ in range(3 + STEPS):
            optimizer.zero_grad()
            both_passes()
            optimizer.step()
            profiler.step()
    dist.barrier()
    profiler.export_chrome_trace(str(folder / f"rank{rank}.json"))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
