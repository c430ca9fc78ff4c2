"""Records PyTorch Geometric's output for small seeded models, as the files beside this script.

Run it in the environment of env/bench.yml.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn
from torch.nn import functional

HERE = Path(__file__).parent
NODES, COMMUNITY, FEATURES, CLASSES = 900, 150, 20, 3


class Stack(nn.Module):
    def __init__(self, *convs: nn.Module, between: Callable[[Tensor], Tensor] = functional.relu) -> None:
        super().__init__()
        self.convs = nn.ModuleList(convs)
        self.between = between

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        for conv in self.convs[:-1]:
            x = self.between(conv(x, edges))
        return self.convs[-1](x, edges)


class Tutorial(nn.Module):
    """Layers as attributes, and a log-softmax at the end."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = pyg.GCNConv(FEATURES, 8), pyg.GCNConv(8, CLASSES)
        self.bn1 = nn.BatchNorm1d(8, eps=0.01)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        return self.conv2(self.bn1(self.conv1(x, edges)).tanh(), edges).log_softmax(1)


class RunsCode:
    """Python's own loader would make a folder on meeting this."""

    def __reduce__(self) -> tuple[object, ...]:
        return os.mkdir, ("made-by-the-model-file",)


def make_edges() -> Tensor:
    """Directed communities, with a hub, repeated edges, doubled self-loops, and nodes without edges at both ends."""
    targets = torch.randint(3, NODES - 3, (2500,))
    sources = (targets // COMMUNITY * COMMUNITY + torch.randint(COMMUNITY, targets.shape)).clamp(3, NODES - 4)
    hub = torch.stack((torch.randint(3, NODES - 3, (400,)), torch.full((400,), 7)))
    loops = torch.tensor([1, 7, 7, 300, 600]).repeat(2, 1)
    edges = torch.cat((torch.stack((sources, targets)), torch.randint(3, NODES - 3, (2, 100)), hub, loops), 1)
    return torch.cat((edges, edges[:, :200]), 1)


def sage(**options: object) -> list[nn.Module]:
    return [pyg.SAGEConv(a, b, **options) for a, b in ((FEATURES, 36), (36, 8), (8, CLASSES))]


def mlp(*widths: int) -> nn.Module:
    first, hidden, last = widths
    return nn.Sequential(nn.Linear(first, hidden), nn.BatchNorm1d(hidden), nn.ReLU(), nn.Linear(hidden, last))


def make_models() -> dict[str, nn.Module]:
    return {
        "sage": Stack(*sage()),
        "sage_sum_gelu": Stack(*sage(aggr="sum"), between=functional.gelu),
        "sage_max_unit": Stack(*sage(aggr="max", normalize=True), between=functional.silu),
        "sage_deep": pyg.GraphSAGE(FEATURES, 4, 11, CLASSES, norm="batch_norm", act="leaky_relu"),
        "gcn": pyg.GCN(FEATURES, 36, 3, CLASSES, norm="batch_norm"),
        "gcn_tutorial": Tutorial(),
        "gat": pyg.GAT(FEATURES, 12, 3, CLASSES, heads=4, act="elu"),
        "gat_slope": Stack(
            pyg.GATConv(FEATURES, 5, heads=2, negative_slope=0.4, bias=False),
            pyg.GATConv(10, CLASSES, negative_slope=0.4),
            between=functional.sigmoid,
        ),
        "gin": Stack(pyg.GINConv(mlp(FEATURES, 36, 20), eps=0.3), pyg.GINConv(mlp(20, 8, CLASSES), train_eps=True)),
        "gin_pyg": pyg.GIN(FEATURES, 8, 2, CLASSES, norm="batch_norm", act="elu"),
    }


def save_other_forms(model: nn.Module) -> None:
    state = model.state_dict()
    optimizer = torch.optim.Adam(model.parameters())
    sum(weight.sum() for weight in model.parameters()).backward()
    state = {key: value.clone() for key, value in state.items()}
    optimizer.step()
    extras = {"optimizer": optimizer.state_dict(), "args": argparse.Namespace(lr=0.1), "loss": np.float64(0.5)}
    # Doubles, as transposed views, under the names that DataParallel gives.
    wrapped = {"module." + key: value.double().t().contiguous().t() for key, value in state.items()}
    torch.save({**extras, "model": wrapped, "trap": RunsCode()}, HERE / "checkpoint.pt", pickle_protocol=4)
    torch.save({"ema": model.state_dict(), "model": state}, HERE / "two_models.pt")
    torch.save(nn.Linear(2, 2), HERE / "whole_model.pt")


@torch.no_grad()
def record(name: str, model: nn.Module, x: Tensor, edges: Tensor) -> None:
    for key, value in model.state_dict().items():
        if key.endswith(("bias", "running_mean")):
            value.normal_(std=0.3)
        if key.endswith("running_var"):
            value.uniform_(0.5, 2)
    torch.save(model.state_dict(), HERE / f"{name}.pt")
    np.save(HERE / f"{name}.npy", model.eval()(x, edges).numpy())


def main() -> None:
    torch.manual_seed(1)
    x, edges = torch.randn(NODES, FEATURES).half(), make_edges()
    np.save(HERE / "x.npy", x.numpy())
    np.save(HERE / "edges.npy", edges.short().numpy())
    models = make_models()
    for name, model in models.items():
        record(name, model, x.float(), edges)
    np.save(HERE / "sage_layer2.npy", Stack(*models["sage"].convs[:2])(x.float(), edges).relu().detach().numpy())
    save_other_forms(models["gcn_tutorial"])


if __name__ == "__main__":
    main()
