from typing import Any

from torch import Tensor

from orrery.models.program import Unsupported
from orrery.models.tape import Tape


def layer_norm(tape: Tape, norm: Any, x: Tensor, batch: Tensor | None = None, batch_size: int | None = None) -> Tensor:
    """PyG's LayerNorm, which by default takes one mean and one deviation over the whole graph."""
    if norm.mode != "graph":
        return type(norm).forward(norm, x)
    if batch is not None:
        raise Unsupported("it takes a batch of graphs; pass batch=None")
    out = tape.emit("standardize", x, numbers=(norm.eps,))
    return out if norm.weight is None or norm.bias is None else out * norm.weight + norm.bias
