from typing import Any

import torch
from torch import Tensor

from orrery.models.layers.common import Pair, attend, edge_term, no_attention_weights, pair
from orrery.models.program import Unsupported
from orrery.models.tape import Tape


def transformer(
    tape: Tape,
    conv: Any,
    x: Pair,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    return_attention_weights: bool | None = None,
) -> Tensor:
    no_attention_weights(return_attention_weights)
    source, target = pair(x)
    term = edge_term(conv, edge_attr)
    if term is None and edge_attr is not None:
        raise Unsupported("edge_attr needs edge_dim=1")
    sent = torch.cat([conv.lin_value(source), conv.lin_key(source)], 1)
    out = attend(tape, conv, "transformer", sent, conv.lin_query(target), edge_index, edge_attr, edge_term=term)
    if not conv.root_weight:
        return out
    skip = conv.lin_skip(target)
    if conv.lin_beta is None:
        return out + skip
    gate = conv.lin_beta(torch.cat([out, skip, out - skip], 1)).sigmoid()
    return gate * skip + (1 - gate) * out
