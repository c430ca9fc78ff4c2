"""Runs a model once, and records it: known layers by their rules, and all else by the torch functions that it calls."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch_geometric.nn import MessagePassing

from orrery.errors import InvalidInput
from orrery.models import layers
from orrery.models.functions import RULES, split_columns
from orrery.models.program import Graph, LayerCall, Program, Unsupported
from orrery.models.tape import Lost, Meaning, Stacked, Tape

# These tell nothing of a tensor's values.
_QUERIES = {
    *("size", "shape", "len", "numel", "dim", "ndim", "stride", "dtype", "device", "layout", "requires_grad"),
    *("version", "hash", "repr", "format", "is_cuda", "is_sparse", "is_nested", "is_contiguous", "is_floating_point"),
}
# These keep the values and their order.
_REARRANGEMENTS = {
    *("view", "reshape", "view_as", "reshape_as", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "detach"),
    *("data", "to", "cpu", "float", "long", "type_as"),
}
_ALIASES = {
    **{f"i{op}": op for op in ("add", "sub", "mul", "div", "pow")},
    **{"truediv": "div", "itruediv": "div", "rtruediv": "rdiv", "true_divide": "div", "divide": "div"},
    **{"multiply": "mul", "subtract": "sub", "negative": "neg"},
}


def _guarded(compare: Callable[[int, Any], Any]) -> Any:
    def method(count: int, other: Any) -> Any:
        if type(other) in (int, float) and other > 1 and other != int(count):
            raise Unsupported("it branches on the size of the graph")
        return compare(count, other)

    return method


class _Count(int):
    """The number of nodes or edges. A branch on it could go another way on the real graph than on any sample."""

    __lt__, __le__, __gt__, __ge__ = map(_guarded, (int.__lt__, int.__le__, int.__gt__, int.__ge__))
    __eq__, __ne__ = map(_guarded, (int.__eq__, int.__ne__))
    __hash__ = int.__hash__


def _tensors_in(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, list | tuple | dict):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from _tensors_in(item)


class _FunctionRecorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        tape, kwargs = self.tape, kwargs or {}
        meanings = [] if tape.busy else [tape.meaning(tensor) for tensor in _tensors_in((args, kwargs))]
        if all(meaning is None for meaning in meanings):
            return func(*args, **kwargs)
        name = (func.__self__ if func.__name__ == "__get__" else func).__name__.strip("_")
        name = _ALIASES.get(name, name)
        if name in _QUERIES:
            return self._with_counts(name, func(*args, **kwargs), *args, **kwargs)

        lost = next((meaning for meaning in meanings if isinstance(meaning, Lost)), None)
        if name in _REARRANGEMENTS:
            result = func(*args, **kwargs)
            if meanings[0] is not None:
                tape.bind(result, self._rearranged(name, args[0], meanings[0], result))
            return result
        # Before the call, which may overwrite its input.
        recorded = [lost] if lost else self._record(name, args, kwargs)
        result = func(*args, **kwargs)
        results = list(_tensors_in(args[0] if name == "setitem" else result))
        if not results:
            raise Unsupported(
                f"it takes values out of a tensor, with {name}()" + (f", after {lost.reason}" if lost else "")
            )
        rest = recorded[0] if isinstance(recorded[0], Lost) else self._lost(f"the indices of {name}()")
        for tensor, meaning in itertools.zip_longest(results, recorded, fillvalue=rest):
            if isinstance(meaning, int) and not self._is_rows(tensor):
                meaning = Lost(f"{tape.origin}: {name}() does not give one row of floats for each node")
            tape.bind(tensor, meaning)
        return result

    def _lost(self, what: str) -> Lost:
        return Lost(f"{self.tape.origin}: {what} cannot be saved")

    def _record(self, name: str, args: Any, kwargs: Any) -> list[Meaning]:
        """What each of the call's results will stand for."""
        tape = self.tape
        if any(isinstance(tape.meaning(tensor), str) for tensor in _tensors_in((args, kwargs))):
            return [Lost(f"{tape.origin}: {name}() works on the edges, which only a supported layer may take")]
        if name not in RULES:
            return [self._lost(f"the function {name}()")]
        try:
            given = RULES[name](tape, *args, **kwargs)
            return [given] if isinstance(given, Stacked) else [tape.value(rows) for rows in _tensors_in(given)]
        except Unsupported as cause:
            return [Lost(f"{tape.origin}: {name}() cannot be saved: {cause}")]
        except TypeError:
            return [self._lost(f"{name}() with these arguments")]

    def _is_rows(self, tensor: Tensor) -> bool:
        return tensor.dim() in (1, 2) and len(tensor) == self.tape.nodes and tensor.dtype == torch.float32

    def _rearranged(self, name: str, before: Tensor, meaning: Meaning, after: Tensor) -> Meaning:
        if (
            isinstance(meaning, int)
            and after.dim() == 3
            and after.dtype == before.dtype
            and len(after) == self.tape.nodes
        ):
            return Stacked(split_columns(self.tape, before, [after.size(2)] * after.size(1)), 1)
        if isinstance(meaning, Stacked) and meaning.dim == 1 and self._is_rows(after):
            return self.tape.value(self.tape.emit("concat", *meaning.parts))
        if meaning == "edge_weight":
            keeps = after.shape[:1] == before.shape[:1]
        else:
            keeps = self._is_rows(after) if isinstance(meaning, int) else after.shape == before.shape
        if isinstance(meaning, Lost) or (keeps and after.dtype == before.dtype):
            return meaning
        return self._lost(f"{name}() from {list(before.shape)} to {list(after.shape)} values of {after.dtype}")

    def _with_counts(self, name: str, answer: Any, tensor: Tensor, dim: Any = None, *_: Any, **__: Any) -> Any:
        if name not in ("size", "shape"):
            return answer
        counted = 1 if self.tape.meaning(tensor) == "edge_index" else 0
        sizes = torch.Size([_Count(size) if axis == counted else size for axis, size in enumerate(tensor.shape)])
        return sizes if dim is None else sizes[dim]


def origins(root: torch.nn.Module) -> dict[torch.nn.Module, str]:
    """What messages call each module."""
    return {module: f"{path or 'forward'} ({type(module).__name__})" for path, module in root.named_modules()}


@contextlib.contextmanager
def overriding(module: torch.nn.Module, name: str, replacement: Any) -> Iterator[None]:
    attributes = vars(module)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = replacement
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)


def _recording_forward(tape: Tape, module: torch.nn.Module, origin: str) -> Callable[..., Any]:
    rule = layers.rule_for(module)
    forward = module.forward if rule is None else functools.partial(rule, tape, module)

    def record_call(*args: Any, **kwargs: Any) -> Any:
        outer, tape.origin = tape.origin, origin
        given = tape.meaning(next(_tensors_in((args, kwargs)), None))
        result = forward(*args, **kwargs)
        returned = tape.meaning(result)
        if isinstance(module, MessagePassing) and isinstance(given, int) and isinstance(returned, int):
            tape.program.layers.append(LayerCall(type(module).__name__, origin, given, returned))
        tape.origin = outer  # Not after an error, whose place it is.
        return result

    return record_call


def record(root: torch.nn.Module, call: Callable[[Graph], Any], sample: Graph) -> Program:
    """What `call` computes with the modules of `root`."""
    tape = Tape(sample)
    given = Graph(sample.x.clone(), sample.edge_index.clone(), sample.edge_weight.clone())
    tape.bind(given.x, 0)
    tape.bind(given.edge_index, "edge_index")
    tape.bind(given.edge_weight, "edge_weight")
    tape.origin = origins(root)[root]
    with contextlib.ExitStack() as stack:
        for module, origin in origins(root).items():
            stack.enter_context(overriding(module, "forward", _recording_forward(tape, module, origin)))
            if isinstance(module, MessagePassing):
                stack.enter_context(overriding(module, "propagate", functools.partial(layers.propagate, tape, module)))
        stack.enter_context(_FunctionRecorder(tape))
        try:
            output = call(given)
        except Unsupported as cause:
            raise InvalidInput(f"{tape.origin} cannot be saved: {cause}") from None
    meaning = tape.meaning(output)
    if isinstance(meaning, Lost):
        raise InvalidInput(meaning.reason)
    if not isinstance(meaning, int):
        found = f"a tensor of shape {list(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise InvalidInput(f"{tape.origin} must return one row for each node, computed from x, but returns {found}")
    tape.program.output = meaning
    return tape.program.pruned()
