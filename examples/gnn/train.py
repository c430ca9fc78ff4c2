"""Trains a small model with a residual connection, and saves it for Orrery: train.py FOLDER

It also writes the graph, and PyG's own output to compare with. Each node's features are a noisy hint of its class, and
most of its edges stay within the class.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

import orrery

NODES, CLASSES, EDGES_PER_NODE, HIDDEN = 10_000, 8, 6, 32
FIRST_ID = 7_000_000_000


class Residual(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = nn.Linear(CLASSES, HIDDEN), nn.Linear(HIDDEN, CLASSES)
        self.convs = nn.ModuleList(SAGEConv(HIDDEN, HIDDEN) for _ in range(2))
        self.norms = nn.ModuleList(nn.LayerNorm(HIDDEN) for _ in range(2))

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        x = self.encoder(x)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = x + F.dropout(F.gelu(norm(conv(x, edge_index))), 0.1, self.training)
        return self.head(x)


def make_graph(folder: Path) -> tuple[Tensor, Tensor, Tensor]:
    labels = torch.arange(NODES) % CLASSES
    x = (F.one_hot(labels) + 1.5 * torch.randn(NODES, CLASSES)).round(decimals=3)
    sources = torch.arange(NODES).repeat(EDGES_PER_NODE)
    anywhere = torch.randint(NODES, sources.shape)
    targets = torch.where(torch.rand(sources.shape) < 0.8, anywhere - anywhere % CLASSES + labels[sources], anywhere)
    edges = torch.stack([sources, targets])

    def write(name: str, header: list[str], formats: list[str], *columns: Tensor) -> None:
        table = np.column_stack([column.numpy() for column in columns])
        np.savetxt(folder / name, table, formats, ",", header=",".join(header), comments="")

    ids, hints = FIRST_ID + torch.arange(NODES), [f"hint{column}" for column in range(CLASSES)]
    write("edges.csv", ["source", "target"], ["%d", "%d"], *(FIRST_ID + edges))
    write("features.csv", ["id", *hints], ["%d", *["%.3f"] * CLASSES], ids, x)
    write("labels.csv", ["id", "class"], ["%d", "%d"], ids, labels)
    return x, torch.cat([edges, edges.flip(0)], 1), labels


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    x, edge_index, labels = make_graph(folder)
    model = Residual()
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(30):
        optimizer.zero_grad()
        F.cross_entropy(model(x, edge_index)[::5], labels[::5]).backward()
        optimizer.step()

    orrery.save_model(model, folder / "model.safetensors", x, edge_index)

    scores = model.eval()(x, edge_index).detach()
    np.save(folder / "pyg.npy", scores.numpy())
    print(f"PyG's accuracy: {(scores.argmax(1) == labels).float().mean():.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
