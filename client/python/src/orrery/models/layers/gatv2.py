from typing import Any

from torch import Tensor

from orrery.models.layers.common import Pair, attend, edge_term, no_attention_weights, pair, plus
from orrery.models.tape import Tape


def gatv2(
    tape: Tape,
    conv: Any,
    x: Pair,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    return_attention_weights: bool | None = None,
) -> Tensor:
    no_attention_weights(return_attention_weights)
    source, target = pair(x)
    sent = conv.lin_l(source)
    own = sent if conv.share_weights and target is source else conv.lin_r(target)
    term = edge_term(conv, edge_attr)
    out = attend(tape, conv, "gatv2", sent, own, edge_index, edge_attr, weight=conv.att.flatten(), edge_term=term)
    return plus(out if conv.res is None else out + conv.res(target), conv.bias)
