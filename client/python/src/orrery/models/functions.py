"""The torch functions that a model may call on its nodes' rows, each written as steps of a program.

A rule takes the tape and then the function's own arguments, and returns the rows that the call gives.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from orrery.models.program import Unsupported
from orrery.models.tape import Stacked, Tape

Rule = Callable[..., Tensor | list[Tensor] | Stacked]

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _along_rows(x: Tensor, dim: int | Sequence[int] | None) -> None:
    if x.dim() != 2 or (list(dim) if isinstance(dim, Sequence) else [dim]) not in ([1], [-1]):
        raise Unsupported("it mixes the rows of different nodes")


def _row(t: Tape, constant: Any, x: Tensor) -> Tensor | None:
    """A constant that is the same for every node, as wide as x."""
    if constant is None:
        return None
    if t.meaning(constant) is not None:
        raise Unsupported("it takes a tensor that depends on the graph where a constant is needed")
    constant = torch.as_tensor(constant, dtype=torch.float32)
    if constant.shape[:-1].numel() != 1 or constant.numel() not in (1, t.width(x)):
        raise Unsupported(f"its constant of shape {list(constant.shape)} is not the same for every node")
    return constant.reshape(-1).expand(t.width(x))


def _affine(t: Tape, x: Tensor, scale: Any = None, shift: Any = None) -> Tensor:
    if scale is None and shift is None:
        return x
    return t.emit("affine", x, weight=_row(t, scale, x), bias=_row(t, shift, x))


def _pair(t: Tape, op: str, a: Any, b: Any) -> Tensor:
    if t.meaning(a) is not None and t.meaning(b) is not None:
        if a.dim() != b.dim():
            raise Unsupported("it mixes the rows of different nodes")
        return t.emit(op, a, b)
    constant_first = t.meaning(a) is None
    x, constant = (b, a) if constant_first else (a, b)
    if op == "add":
        return _affine(t, x, shift=constant)
    if op == "sub":
        return _affine(t, x, -1, constant) if constant_first else _affine(t, x, shift=-constant)
    if op == "mul":
        return _affine(t, x, constant)
    if op == "div":
        return _affine(t, _pow(t, x, -1), constant) if constant_first else _affine(t, x, 1 / torch.as_tensor(constant))
    return t.emit(op, x, _affine(t, x, 0, constant))


def _binary(op: str, swapped: bool = False) -> Rule:
    def rule(t: Tape, input: Any, other: Any, *, alpha: float = 1) -> Tensor:
        if alpha != 1:
            other = other * alpha if t.meaning(other) is None else _affine(t, other, alpha)
        return _pair(t, op, other, input) if swapped else _pair(t, op, input, other)

    return rule


def _unary(op: str, *numbers: float) -> Rule:
    return lambda t, input, inplace=False: t.emit(op, input, numbers=numbers)


def _pow(t: Tape, input: Tensor, exponent: float) -> Tensor:
    return t.emit("pow", input, numbers=(_number(t, exponent),))


def _number(t: Tape, constant: Any) -> float:
    if t.meaning(constant) is not None or torch.as_tensor(constant).numel() != 1:
        raise Unsupported("it takes a tensor where one constant number is needed")
    return float(constant)


def _clamp(t: Tape, input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    for op, bound, unbounded in (("clamp_min", min, -math.inf), ("clamp_max", max, math.inf)):
        if bound is not None and _number(t, bound) != unbounded:
            input = t.emit(op, input, numbers=(float(bound),))
    return input


def _softplus(t: Tape, input: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return t.emit("softplus", input, numbers=(beta, threshold))


def _elu(t: Tape, input: Tensor, alpha: float = 1, inplace: bool = False) -> Tensor:
    return t.emit("elu", input, numbers=(alpha,))


def _hardsigmoid(t: Tape, input: Tensor, inplace: bool = False) -> Tensor:
    return _clamp(t, _affine(t, input, 1 / 6, 0.5), 0, 1)


def _prelu(t: Tape, input: Tensor, weight: Tensor) -> Tensor:
    return t.emit("add", t.emit("relu", input), _affine(t, _clamp(t, input, max=0), weight))


def _softmax(op: str) -> Rule:
    def rule(t: Tape, input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
        _along_rows(input, 1 if dim is None else dim)
        return t.emit(op, input)

    return rule


def _reduction(op: str, combine: str) -> Rule:
    def rule(t: Tape, input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
        if isinstance(dim, Tensor) and op in ("max", "min"):
            return _pair(t, combine, input, dim)
        stacked = t.meaning(input)
        if isinstance(stacked, Stacked) and dim in (stacked.dim, stacked.dim - 3):
            count, rows = len(stacked.parts), functools.reduce(functools.partial(t.emit, combine), stacked.parts)
        else:
            _along_rows(input, dim)
            count, rows = t.width(input), t.emit("row_sum" if op == "mean" else f"row_{op}", input)
        return _affine(t, rows, 1 / count) if op == "mean" else rows

    return rule


def _norm(t: Tape, input: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, **unset: Any) -> Tensor:
    _along_rows(input, dim)
    p = unset.pop("ord", p)
    if any(option is not None for option in unset.values()):
        raise Unsupported(f"its options {', '.join(unset)} are not supported")
    if p == math.inf:
        return t.emit("row_max", t.emit("abs", input))
    return t.emit("row_norm", input, numbers=(2 if p in ("fro", None) else p,))


def _variance(
    t: Tape, input: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    _along_rows(input, dim)
    width = t.width(input)
    centred = t.emit("sub", input, _affine(t, t.emit("row_sum", input), 1 / width))
    degrees = torch.tensor(width - (unbiased if correction is None else correction))
    return _affine(t, t.emit("row_sum", _pow(t, centred, 2)), 1 / degrees)


def _normalize(t: Tape, input: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> Tensor:
    return t.emit("div", input, _clamp(t, _norm(t, input, p, dim), eps))


def _layer_norm(
    t: Tape, input: Tensor, normalized_shape: Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    _along_rows(input, -len(normalized_shape))
    return _affine(t, t.emit("layer_norm", input, numbers=(eps,)), weight, bias)


def _rms_norm(t: Tape, input: Tensor, normalized_shape: Sequence[int], weight: Any = None, eps: Any = None) -> Tensor:
    _along_rows(input, -len(normalized_shape))
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    mean_square = _affine(t, t.emit("row_sum", _pow(t, input, 2)), 1 / t.width(input), eps)
    return _affine(t, t.emit("mul", input, _pow(t, mean_square, -0.5)), weight)


def _batch_norm(
    t: Tape,
    input: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        raise Unsupported("without running statistics, it mixes the rows of different nodes")
    scale = (1 if weight is None else weight) / (running_var + eps).sqrt()
    return _affine(t, input, scale, (0 if bias is None else bias) - running_mean * scale)


def _dropout(t: Tape, input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if training and p > 0:
        raise Unsupported("it drops values at random even in eval mode; pass training=self.training")
    return input


def _linear(t: Tape, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    _along_rows(input, 1)
    if t.meaning(weight) is not None:
        raise Unsupported("it mixes the rows of different nodes")
    return t.emit("linear", input, weight=weight.reshape(-1, weight.size(-1)), bias=bias)


def _matmul(t: Tape, input: Tensor, other: Tensor) -> Tensor:
    return _linear(t, input, other if t.meaning(other) is not None else other.t())


def _cat(t: Tape, tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    _along_rows(tensors[0], dim if axis is None else axis)
    return t.emit("concat", *tensors)


def _stack(t: Tape, tensors: Sequence[Tensor], dim: int = 0) -> Stacked:
    _along_rows(tensors[0], 1)
    return Stacked([_affine(t, part, 1) for part in tensors], dim % 3)  # Copies, since the parts may yet change.


def _index(t: Tape, input: Tensor, index: Any) -> Tensor:
    rows, columns = index if isinstance(index, tuple) and len(index) == 2 else (index, slice(None))
    if input.dim() != 2 or not (rows is ... or (isinstance(rows, slice) and rows == slice(None))):
        raise Unsupported("it picks some of the nodes")
    if isinstance(columns, int):
        columns = slice(columns, columns + 1 or None)
    if not isinstance(columns, slice) or columns.step not in (None, 1):
        raise Unsupported("only a range of columns can be picked")
    return t.emit("columns", input, numbers=columns.indices(t.width(input))[:2])


def split_columns(t: Tape, x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    bounds = itertools.pairwise(itertools.accumulate(widths, initial=0))
    return [t.emit("columns", x, numbers=(start, min(stop, t.width(x)))) for start, stop in bounds]


def _split(t: Tape, input: Tensor, split_size: int | Sequence[int], dim: int = 0) -> list[Tensor]:
    _along_rows(input, dim)
    if isinstance(split_size, int):
        split_size = [split_size] * math.ceil(t.width(input) / split_size)
    return split_columns(t, input, split_size)


def _chunk(t: Tape, input: Tensor, chunks: int, dim: int = 0) -> list[Tensor]:
    return _split(t, input, math.ceil(t.width(input) / chunks), dim)


def _glu(t: Tape, input: Tensor, dim: int = -1) -> Tensor:
    values, gates = _chunk(t, input, 2, dim)
    return t.emit("mul", values, t.emit("sigmoid", gates))


RULES: dict[str, Rule] = {
    **{op: _unary(op) for op in ("relu", "silu", "tanh", "sigmoid", "abs", "exp", "log", "log1p", "sin", "cos")},
    **{op: _binary(op) for op in ("add", "sub", "mul", "div", "maximum", "minimum")},
    **{f"r{op}": _binary(op, swapped=True) for op in ("add", "sub", "mul", "div")},
    **dict.fromkeys(("dropout", "alpha_dropout", "dropout1d"), _dropout),
    **dict.fromkeys(("norm", "linalg_norm", "linalg_vector_norm"), _norm),
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    **dict.fromkeys(("max", "amax"), _reduction("max", "maximum")),
    **dict.fromkeys(("min", "amin"), _reduction("min", "minimum")),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    **dict.fromkeys(("matmul", "mm"), _matmul),
    "sum": _reduction("sum", "add"),
    "mean": _reduction("mean", "add"),
    "var": _variance,
    "std": lambda t, *args, **options: _pow(t, _variance(t, *args, **options), 0.5),
    "neg": lambda t, input: _affine(t, input, -1),
    "pow": _pow,
    "sqrt": _unary("pow", 0.5),
    "rsqrt": _unary("pow", -0.5),
    "square": _unary("pow", 2),
    "reciprocal": _unary("pow", -1),
    "clamp_min": _clamp,
    "clamp_max": lambda t, input, max: _clamp(t, input, max=max),
    "hardtanh": lambda t, input, min_val=-1, max_val=1, inplace=False: _clamp(t, input, min_val, max_val),
    "relu6": lambda t, input, inplace=False: _clamp(t, input, 0, 6),
    "leaky_relu": lambda t, input, negative_slope=0.01, inplace=False: _unary("leaky_relu", negative_slope)(t, input),
    "prelu": _prelu,
    "elu": _elu,
    "selu": lambda t, input, inplace=False: _affine(t, _elu(t, input, _SELU_ALPHA), _SELU_SCALE),
    "celu": lambda t, input, alpha=1, inplace=False: _affine(t, _elu(t, _affine(t, input, 1 / alpha)), alpha),
    "gelu": lambda t, input, approximate="none": t.emit("gelu_tanh" if approximate == "tanh" else "gelu", input),
    "softplus": _softplus,
    "log_sigmoid": lambda t, input: _softplus(t, input, beta=-1),
    "softsign": lambda t, input: t.emit("div", input, _affine(t, t.emit("abs", input), shift=1)),
    "mish": lambda t, input, inplace=False: t.emit("mul", input, t.emit("tanh", _softplus(t, input))),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda t, input, inplace=False: t.emit("mul", input, _hardsigmoid(t, input)),
    "softmax": _softmax("softmax"),
    "log_softmax": _softmax("log_softmax"),
    "normalize": _normalize,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "linear": _linear,
    "stack": _stack,
    "hstack": lambda t, tensors: _cat(t, tensors, 1),
    "getitem": _index,
    "split": _split,
    "chunk": _chunk,
    "glu": _glu,
    "zeros_like": lambda t, input: _affine(t, input, 0),
    "ones_like": lambda t, input: _affine(t, input, 0, 1),
}
