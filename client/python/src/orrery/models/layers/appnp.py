from typing import Any

from torch import Tensor

from orrery.models.layers.common import aggregate, gcn_norm
from orrery.models.tape import Tape


def appnp(tape: Tape, conv: Any, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
    options = gcn_norm(conv.add_self_loops) if conv.normalize else {}
    teleport = conv.alpha * x
    for _ in range(conv.K):
        x = aggregate(tape, conv, x, edge_index, edge_weight, **options) * (1 - conv.alpha) + teleport
    return x
