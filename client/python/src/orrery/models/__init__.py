"""Saves what a PyTorch Geometric model computes. Only this package needs torch, and only once it is called."""

import os
from typing import Any


def save_model(module: Any, path: str | os.PathLike[str], x: Any, edge_index: Any, edge_weight: Any = None) -> None:
    """Writes the file that `gnn infer` runs: what `module(x, edge_index[, edge_weight])` computes in eval mode.

    `module` is a torch.nn.Module or one of its methods, and is left as it was. The other arguments are any graph that
    it accepts; a few hundred nodes of it are used. Raises InvalidInput, and writes nothing, if the model cannot run.
    """
    from orrery.models.save import save

    save(module, path, x, edge_index, edge_weight)
