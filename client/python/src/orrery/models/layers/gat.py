from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from orrery.models.layers.common import Pair, attend, edge_term, no_attention_weights, pair, plus
from orrery.models.tape import Tape


def gat(
    tape: Tape,
    conv: Any,
    x: Pair,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    size: Any = None,
    return_attention_weights: bool | None = None,
) -> Tensor:
    def scores(attention: Tensor, values: Tensor) -> Tensor:
        return torch.block_diag(*attention[0]) @ values

    no_attention_weights(return_attention_weights)
    source, target = pair(x)
    of_source, of_target = (conv.lin or conv.lin_src).weight, (conv.lin or conv.lin_dst).weight
    # Scores are linear in the input, so one product gives them with the values.
    sent = F.linear(source, torch.cat([of_source, scores(conv.att_src, of_source)]))
    own = F.linear(target, scores(conv.att_dst, of_target))
    if (term := edge_term(conv, edge_attr)) is not None:
        term = scores(conv.att_edge, term)
    out = attend(tape, conv, "gat", sent, own, edge_index, None if term is None else edge_attr, edge_term=term)
    return plus(out if conv.res is None else out + conv.res(target), conv.bias)
