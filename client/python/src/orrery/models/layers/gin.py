from typing import Any

from torch import Tensor

from orrery.models.layers.common import Pair, aggregate, pair
from orrery.models.tape import Tape


def gin(tape: Tape, conv: Any, x: Pair, edge_index: Tensor, size: Any = None) -> Tensor:
    source, target = pair(x)
    root = 1 + float(conv.eps)
    if target is source and isinstance(conv.aggr, str):
        return conv.nn(aggregate(tape, conv, source, edge_index, root=root))
    out = aggregate(tape, conv, source, edge_index)
    return conv.nn(out if target is None else out + root * target)
