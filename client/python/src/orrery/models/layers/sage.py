from typing import Any

import torch.nn.functional as F
from torch import Tensor

from orrery.models.layers.common import Pair, aggregate, pair
from orrery.models.tape import Tape


def sage(tape: Tape, conv: Any, x: Pair, edge_index: Tensor, size: Any = None) -> Tensor:
    source, target = pair(x)
    out = conv.lin_l(aggregate(tape, conv, conv.lin(source).relu() if conv.project else source, edge_index))
    if conv.root_weight and target is not None:
        out = out + conv.lin_r(target)
    return F.normalize(out) if conv.normalize else out
