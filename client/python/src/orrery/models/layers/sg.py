from typing import Any

from torch import Tensor

from orrery.models.layers.common import aggregate, gcn_norm
from orrery.models.tape import Tape


def sg(tape: Tape, conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
    for _ in range(conv.K):
        x = aggregate(tape, conv, x, edge_index, edge_weight, **gcn_norm(conv.add_self_loops))
    return conv.lin(x)
