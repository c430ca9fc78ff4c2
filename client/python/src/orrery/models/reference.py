"""What each operation of a program means, in plain torch and with the whole graph in memory."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from orrery.models.program import Edges, Graph, Program, Step

# Each takes a step's inputs, and then its numbers.
_ROW_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "maximum", "minimum")},
    **{name: getattr(torch, name) for name in ("abs", "exp", "log", "log1p", "sin", "cos", "tanh", "sigmoid")},
    **{name: getattr(torch, name) for name in ("pow", "clamp_min", "clamp_max")},
    **{name: getattr(F, name) for name in ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus")},
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "layer_norm": lambda x, eps: F.layer_norm(x, x.shape[1:], eps=eps),
    "row_sum": lambda x: x.sum(1, keepdim=True),
    "row_max": lambda x: x.amax(1, keepdim=True),
    "row_min": lambda x: x.amin(1, keepdim=True),
    "row_norm": lambda x, p: x.norm(p, 1, keepdim=True),
    "concat": lambda *parts: torch.cat(parts, 1),
    "columns": lambda x, start, stop: x[:, int(start) : int(stop)].clone(),
    "mean_heads": lambda x, heads: x.reshape(len(x), int(heads), -1).mean(1),
    "standardize": lambda x, eps: (x - x.mean()) / (x.std(unbiased=False) + eps),
}


def _reduce(messages: Tensor, targets: Tensor, nodes: int, reduction: str) -> Tensor:
    index = targets.view(-1, *[1] * (messages.dim() - 1)).expand_as(messages)
    name = {"max": "amax", "min": "amin"}.get(reduction, reduction)
    return messages.new_zeros(nodes, *messages.shape[1:]).scatter_reduce(0, index, messages, name, include_self=False)


def _edges_of(graph: Graph, edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
    """Sources, targets and weights, as the step sees them."""
    nodes, (sources, targets) = len(graph.x), graph.edge_index
    weights = graph.edge_weight if edges.weighted else torch.ones_like(graph.edge_weight)
    if edges.self_loops != "unspecified":
        other = sources != targets
        if edges.loop_weight is None:
            added = _reduce(weights[other], targets[other], nodes, "mean")
        else:
            added = weights.new_full((nodes,), edges.loop_weight)
        if edges.self_loops == "complete":
            for node, weight in zip(sources[~other], weights[~other], strict=True):
                added[node] = weight
        if edges.self_loops != "add":
            sources, targets, weights = sources[other], targets[other], weights[other]
        every = torch.arange(nodes)
        sources, targets, weights = (
            torch.cat([sources, every]),
            torch.cat([targets, every]),
            torch.cat([weights, added]),
        )
    if edges.normalize:
        degrees = _reduce(weights, targets, nodes, "sum")
        factors = degrees.pow(-0.5).masked_fill(degrees == 0, 0)
        weights = factors[sources] * weights * factors[targets]
    return sources, targets, weights


def _pass_messages(step: Step, edges: Edges, inputs: list[Tensor], graph: Graph) -> Tensor:
    nodes = len(graph.x)
    sources, targets, weights = _edges_of(graph, edges)
    sent = inputs[0][sources]
    if step.op == "aggregate":
        return _reduce(sent * weights[:, None], targets, nodes, edges.reduction) + step.numbers[0] * inputs[0]

    heads = int(step.numbers[0])

    def by_head(rows: Tensor) -> Tensor:
        return rows.reshape(len(rows), heads, rows.size(1) // heads)

    own = by_head(inputs[1][targets])
    term = 0 if step.edge_term is None else by_head(weights[:, None] * step.edge_term)
    if step.op == "gat":
        values = by_head(sent[:, :-heads])
        scores = F.leaky_relu(by_head(sent[:, -heads:]) + own + term, step.numbers[1])
    elif step.op == "gatv2":
        values = by_head(sent)
        scores = F.leaky_relu(values + own + term, step.numbers[1]) * torch.reshape(step.weight, (heads, -1))
    else:
        values, keys = (by_head(half) + term for half in sent.chunk(2, 1))
        scores = own * keys / own.size(2) ** 0.5
    scores = scores.sum(2, keepdim=True)
    shares = (scores - _reduce(scores, targets, nodes, "max")[targets]).exp()
    shares = shares / _reduce(shares, targets, nodes, "sum")[targets]
    return _reduce(shares * values, targets, nodes, edges.reduction).flatten(1)


def run_step(step: Step, inputs: list[Tensor], graph: Graph) -> Tensor:
    """Every value has the shape [nodes, width]."""
    if step.edges is not None:
        return _pass_messages(step, step.edges, inputs, graph)
    if step.op == "linear":
        return F.linear(inputs[0], step.weight, step.bias)
    if step.op == "affine":
        return inputs[0] * (1 if step.weight is None else step.weight) + (0 if step.bias is None else step.bias)
    return _ROW_OPERATIONS[step.op](*inputs, *step.numbers)


def run(program: Program, graph: Graph, dtype: torch.dtype) -> list[Tensor]:
    """Every value of the program, computed with numbers of this type."""
    graph = Graph(graph.x.to(dtype), graph.edge_index, graph.edge_weight.to(dtype))
    values = [graph.x]
    for step in program.steps:
        tensors = {role: tensor.to(dtype) for role, tensor in vars(step).items() if isinstance(tensor, Tensor)}
        values.append(run_step(replace(step, **tensors), [values[value] for value in step.inputs], graph))
    return values
