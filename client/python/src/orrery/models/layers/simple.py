from typing import Any

import torch
from torch import Tensor

from orrery.models.layers.common import Pair, aggregate, pair
from orrery.models.tape import Tape


def simple(
    tape: Tape, conv: Any, x: Pair, edge_index: Tensor, edge_weight: Tensor | None = None, size: Any = None
) -> Tensor:
    source, target = pair(x)
    self_loops = "add" if conv.combine_root == "self_loop" else "unspecified"
    out = aggregate(tape, conv, source, edge_index, edge_weight, self_loops=self_loops)
    if target is not None and conv.combine_root == "sum":
        return out + target
    return torch.cat([target, out], 1) if target is not None and conv.combine_root == "cat" else out
