"""The graph on which a record is checked: against the module when it is saved, and by the worker before it runs."""

import torch
from torch import Tensor

from orrery.models.program import Graph

NODES = 97


def make_probe(sample: Graph) -> Graph:
    """A graph with all that layers treat differently. Its values are like the sample's, but no row is one of those."""
    chance = torch.Generator().manual_seed(1)
    # The last four nodes are isolated. Before them, one has only a self-loop, and one only sends.
    ordinary = NODES - 6
    one_way = torch.randint(ordinary, (2, 2 * ordinary), generator=chance)
    others = torch.arange(1, 81)
    hubs = [torch.stack([others, torch.zeros_like(others)]), torch.stack([torch.ones_like(others), others])[:, ::2]]
    loops = torch.tensor([0, 3, 3, 7, 20, 20, 20, ordinary + 1]).expand(2, -1)
    sender = torch.tensor([[ordinary, ordinary], [4, 5]])
    edges = torch.cat([one_way, one_way.flip(0)[:, ::3], one_way[:, ::9], *hubs, loops, sender], 1)
    edges = edges[:, torch.randperm(edges.size(1), generator=chance)]

    def like(values: Tensor, count: int) -> Tensor:
        shape = (count, *values.shape[1:])
        drawn = values.gather(0, torch.randint(len(values), shape, generator=chance)) if values.any() else 1
        return drawn * (0.5 + torch.rand(shape, generator=chance))

    return Graph(like(sample.x, NODES), edges, like(sample.edge_weight, edges.size(1)))


def error(actual: Tensor, expected: Tensor) -> float:
    """The largest difference, relative to the size of its row. The worker measures the same."""
    if actual.shape != expected.shape:
        return float("inf")
    actual, expected = actual.double(), expected.double()
    scale = expected.abs().amax(1, keepdim=True) + expected.abs().mean() + torch.finfo(torch.float32).tiny
    return float(((actual - expected).abs() / scale).nan_to_num(float("inf")).max())
