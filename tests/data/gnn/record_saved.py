"""Saves models with orrery.save_model, and records PyG's output on the graph of record.py.

Run it in the environment of env/pyg.yml, with the orrery package on the path. The files also show that
format 1 stays readable, so add to them rather than replace them.
"""

from pathlib import Path

import numpy as np
import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

import orrery

HERE = Path(__file__).parent
FEATURES, CLASSES = 20, 3


class Residual(nn.Module):
    """An encoder, a layer used twice, norms of both kinds, skips and a head."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = nn.Linear(FEATURES, 18), nn.Linear(FEATURES + 18 + 4, CLASSES)
        self.shared, self.last = pyg.SAGEConv(18, 18, aggr="min"), pyg.GATv2Conv(18, 4, heads=2, concat=False)
        self.by_graph, self.by_row = pyg.LayerNorm(18), nn.LayerNorm(18)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        h = self.encoder(x)
        h = h + self.by_graph(self.shared(h, edges) + 3).relu()
        h = h + self.by_row(self.shared(h, edges).tanh())
        return self.head(torch.cat([x, h, self.last(h, edges)], 1))


class Weighted(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.plain = pyg.GCNConv(FEATURES, 8, improved=True), pyg.SAGEConv(8, 8)
        self.smooth, self.peak = pyg.APPNP(2, 0.1), pyg.GraphConv(8, 8, aggr="max")
        self.last = pyg.TransformerConv(8, CLASSES, edge_dim=1)

    def forward(self, x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        h = self.smooth(self.plain(self.first(x, edges, weights), edges), edges, weights)
        return self.last(self.peak(h, edges, weights), edges, weights.unsqueeze(1))


def main() -> None:
    torch.manual_seed(1)
    x, edges = torch.tensor(np.load(HERE / "x.npy")).float(), torch.tensor(np.load(HERE / "edges.npy")).long()
    weights = (0.2 + 2 * torch.rand(edges.size(1))).half()
    np.save(HERE / "edge_weights.npy", weights.numpy())
    for name, model, graph in (
        ("residual", Residual(), (x, edges)),
        ("weighted", Weighted(), (x, edges, weights.float())),
    ):
        orrery.save_model(model, HERE / f"{name}.safetensors", *graph)
        np.save(HERE / f"{name}.npy", model.eval()(*graph).detach().numpy())


if __name__ == "__main__":
    main()
