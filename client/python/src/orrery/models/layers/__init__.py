"""The modules that are recorded by a rule, since they work on edges or on the whole graph.

A rule takes the tape, the module and then the arguments of its forward(). It calls torch and the module's own parts for
the work on rows, which is recorded as in any model, and `common` for the work on edges. A new layer is a file with
such a rule, and a row of RULES.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from orrery.models.layers.appnp import appnp
from orrery.models.layers.common import aggregate
from orrery.models.layers.gat import gat
from orrery.models.layers.gatv2 import gatv2
from orrery.models.layers.gcn import gcn
from orrery.models.layers.gin import gin
from orrery.models.layers.graph_conv import graph_conv
from orrery.models.layers.jumping_knowledge import jumping_knowledge
from orrery.models.layers.layer_norm import layer_norm
from orrery.models.layers.sage import sage
from orrery.models.layers.sg import sg
from orrery.models.layers.simple import simple
from orrery.models.layers.transformer import transformer
from orrery.models.program import Unsupported
from orrery.models.tape import Tape

RULES: dict[type, Callable[..., Tensor]] = {
    pyg.APPNP: appnp,
    pyg.GATConv: gat,
    pyg.GATv2Conv: gatv2,
    pyg.GCNConv: gcn,
    pyg.GINConv: gin,
    pyg.GraphConv: graph_conv,
    pyg.JumpingKnowledge: jumping_knowledge,
    pyg.LayerNorm: layer_norm,
    pyg.SAGEConv: sage,
    pyg.SGConv: sg,
    pyg.SimpleConv: simple,
    pyg.TransformerConv: transformer,
}


def _inherits(module: torch.nn.Module, kind: type, *methods: str) -> bool:
    return all(getattr(type(module), name, None) is getattr(kind, name, None) for name in methods)


def rule_for(module: torch.nn.Module) -> Callable[..., Tensor] | None:
    """Also that of a subclass, unless it computes something else."""
    methods = ("forward", "message", "aggregate", "update", "edge_update")
    return next((RULES[kind] for kind in RULES if isinstance(module, kind) and _inherits(module, kind, *methods)), None)


def propagate(tape: Tape, conv: Any, edge_index: Tensor, size: Any = None, **given: Any) -> Tensor:
    """Stands in for propagate() of a layer without a rule. A message of the source alone can be made once a node."""
    wanted = {name: given.get(name.removesuffix("_j")) for name in inspect.signature(conv.message).parameters}
    if (
        tape.meaning(edge_index) != "edge_index"
        or not all(name.endswith("_j") for name in wanted)
        or not _inherits(conv, pyg.MessagePassing, "aggregate", "update")
    ):
        known = ", ".join(kind.__name__ for kind in RULES if issubclass(kind, pyg.MessagePassing))
        raise Unsupported(f"the supported layers are {known}, and those whose message() takes only the source's rows")
    rows = {name: value[0] if isinstance(value, tuple) else value for name, value in wanted.items()}
    return aggregate(tape, conv, conv.message(**rows), edge_index)
