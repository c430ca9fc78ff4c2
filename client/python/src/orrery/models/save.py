"""Records a model on a sample, checks the record on the probe, and writes the file."""

import contextlib
import inspect
import itertools
import os
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from orrery.errors import InvalidInput, OrreryWarning
from orrery.models import probe, reference
from orrery.models.program import MOST_STEPS, WIDEST_ROW, Graph, Program, encode
from orrery.models.recorder import origins, overriding, record

_MOST_SAMPLE_NODES, _MOST_SAMPLE_EDGES = 500, 5000

# The worker adds in another order, so its error may be some times that of the record in float32 against float64.
_ROUNDING_MARGIN = 20
_LEAST_TOLERANCE, _MOST_TOLERANCE = 1e-4, 1e-2


def _sample(x: Any, edge_index: Any, edge_weight: Any) -> Graph:
    """The first nodes, with the first edges folded onto them."""
    x, edge_index = torch.as_tensor(x).detach(), torch.as_tensor(edge_index)
    if x.layout != torch.strided or x.dim() != 2 or len(x) < 2 or not 0 < x.size(1) <= WIDEST_ROW:
        raise InvalidInput(f"x must be dense, with 2 or more rows of 1 to {WIDEST_ROW:,} values, not {list(x.shape)}")
    if edge_index.layout != torch.strided or edge_index.shape[:-1] != (2,) or edge_index.is_floating_point():
        raise InvalidInput(f"edge_index must be dense integers of shape [2, edges], not {list(edge_index.shape)}")
    edge_index = torch.tensor(edge_index[:, :_MOST_SAMPLE_EDGES].tolist(), dtype=torch.long)
    weights = torch.ones(edge_index.size(1)) if edge_weight is None else torch.as_tensor(edge_weight).detach()
    if weights.shape[1:] not in ((), (1,)) or weights.shape[:1] < edge_index.shape[1:]:
        raise InvalidInput(f"edge_weight must hold one number for each edge, but has the shape {list(weights.shape)}")
    # The probe must differ in size, to show a model that depends on it.
    nodes = min(len(x), _MOST_SAMPLE_NODES) - (len(x) == probe.NODES)
    weights = weights[: edge_index.size(1)].cpu().float().flatten()
    sample = Graph(x[:nodes].cpu().float(), edge_index % nodes, weights)
    if not (sample.x.isfinite().all() and weights.isfinite().all()):
        raise InvalidInput("x or edge_weight holds NaN or infinity")
    return sample


@contextlib.contextmanager
def _prepared(root: torch.nn.Module) -> Iterator[None]:
    """In eval mode, in float32 on the CPU, and without what layers have cached of the graph that they trained on."""
    with contextlib.ExitStack() as stack:
        for module in root.modules():
            stack.callback(setattr, module, "training", module.training)
            for name in [name for name in vars(module) if name.startswith("_cached_")]:
                stack.enter_context(overriding(module, name, None))
        stack.callback(root.train, root.training)
        root.eval()
        for tensor in itertools.chain(root.parameters(), root.buffers()):
            if torch.nn.parameter.is_lazy(tensor):
                raise InvalidInput("the model has lazy weights without values; run or train it before saving it")
            stack.callback(setattr, tensor, "data", tensor.data)
            tensor.data = tensor.data.to("cpu", torch.float32 if tensor.is_floating_point() else tensor.dtype)
        yield


def _caller(model: Any, weighted: bool, weight_shape: tuple[int, ...]) -> Callable[[Graph], Any]:
    """Gives the model a graph in the form that it takes."""
    parameters = inspect.signature(model.forward if isinstance(model, torch.nn.Module) else model).parameters
    lone = next(iter(parameters.values())) if len(parameters) == 1 else None

    def call(graph: Graph) -> Any:
        weights = graph.edge_weight.view(len(graph.edge_weight), *weight_shape) if weighted else None
        if weight_shape and "edge_attr" in parameters:
            return model(graph.x, graph.edge_index, edge_attr=weights)
        if lone is None or lone.kind == lone.VAR_POSITIONAL:
            return model(graph.x, graph.edge_index, *[weights] * weighted)
        if lone.name in ("x", "input"):
            return model(graph.x)
        return model(Data(graph.x, graph.edge_index, edge_attr=weights, edge_weight=weights))

    return call


def _check(root: torch.nn.Module, call: Callable[[Graph], Any], program: Program, graph: Graph) -> tuple[Tensor, float]:
    """Returns the module's own output and the tolerance, if the program gives that output."""
    outputs: dict[str, list[Tensor]] = {layer.origin: [] for layer in program.layers}
    names = origins(root)
    with _prepared(root), contextlib.ExitStack() as stack:
        for module in (module for module in names if names[module] in outputs):
            hook = module.register_forward_hook(lambda layer, _, rows: outputs[names[layer]].append(rows.clone()))
            stack.callback(hook.remove)
        expected = call(Graph(graph.x.clone(), graph.edge_index.clone(), graph.edge_weight.clone()))
    if not isinstance(expected, Tensor) or expected.shape[:1] != (probe.NODES,):
        raise InvalidInput(f"{names[root]} does not return one row for each node of another graph")
    expected = expected.reshape(probe.NODES, -1)
    if not expected.isfinite().all():
        raise InvalidInput(f"{names[root]} gives NaN or infinity on a graph with hubs and isolated nodes")

    exact = reference.run(program, graph, torch.float64)
    rounding = probe.error(reference.run(program, graph, torch.float32)[program.output], exact[program.output])
    tolerance = max(_LEAST_TOLERANCE, _ROUNDING_MARGIN * rounding)
    if tolerance > _MOST_TOLERANCE:
        raise InvalidInput(
            f"rounding alone changes the output of {names[root]} by {rounding:.1e}, too much to check it"
        )
    if (miss := probe.error(exact[program.output], expected)) > tolerance:
        place = "the output"
        for layer in program.layers:
            if outputs[layer.origin] and probe.error(exact[layer.output], outputs[layer.origin].pop(0)) > tolerance:
                place = layer.origin
                break
        raise InvalidInput(
            f"on a second graph, the record differs from the model by {miss:.1e}, first at {place}. "
            "The model may depend on the graph's size, on chance, on a hook or on what it has stored"
        )
    return expected, tolerance


def save(model: Any, path: str | os.PathLike[str], x: Any, edge_index: Any, edge_weight: Any) -> None:
    model = getattr(model, "_orig_mod", model)  # What torch.compile was given.
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        model = model.module
    root = getattr(model, "__self__", model)
    if not isinstance(root, torch.nn.Module):
        raise InvalidInput(f"the model must be a torch.nn.Module or one of its methods, not {type(model).__name__}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in root.modules()):
        raise InvalidInput("TorchScript hides what forward() does; save the module that was scripted")
    with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
        sample = _sample(x, edge_index, edge_weight)
        weighted = edge_weight is not None
        call = _caller(model, weighted, tuple(torch.as_tensor(edge_weight).shape[1:]) if weighted else ())
        graph = probe.make_probe(sample)
        try:
            with _prepared(root):
                program = record(root, call, sample)
            if len(program.steps) > MOST_STEPS:
                raise InvalidInput(f"the model has {len(program.steps):,} steps, and the limit is {MOST_STEPS:,}")
            expected, tolerance = _check(root, call, program, graph)
        except (RuntimeError, TypeError, IndexError, AttributeError) as failure:
            raise InvalidInput(f"{origins(root)[root]} fails on a small graph: {failure}") from failure
        if weighted and not any(step.edges and step.edges.weighted for step in program.steps):
            warnings.warn("the model's output does not depend on edge_weight", OrreryWarning, stacklevel=3)
        content = encode(program, graph, expected, tolerance)
    # A job may be reading the earlier file.
    draft = Path(f"{os.fspath(path)}.{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
