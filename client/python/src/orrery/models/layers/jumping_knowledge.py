from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from orrery.models.tape import Tape


def _lstm(lstm: Any, direction: str, inputs: list[Tensor]) -> list[Tensor]:
    """The hidden state after each input."""
    w_input, w_hidden, b_input, b_hidden = (
        getattr(lstm, f"{name}_l0{direction}") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    states: list[Tensor] = []
    cell = None
    for x in inputs:
        gates = F.linear(x, w_input, b_input + b_hidden)
        if states:
            gates = gates + F.linear(states[-1], w_hidden)
        size = lstm.hidden_size
        enter, keep, new, leave = (gates[:, start : start + size] for start in range(0, 4 * size, size))
        added = enter.sigmoid() * new.tanh()
        cell = added if cell is None else keep.sigmoid() * cell + added
        states.append(leave.sigmoid() * cell.tanh())
    return states


def jumping_knowledge(tape: Tape, module: Any, xs: list[Tensor]) -> Tensor:
    if module.mode != "lstm":
        return type(module).forward(module, xs)
    states = zip(_lstm(module.lstm, "", xs), _lstm(module.lstm, "_reverse", xs[::-1])[::-1], strict=True)
    shares = torch.cat([module.att(torch.cat(both, 1)) for both in states], 1).softmax(1)
    return torch.stack([x * shares[:, i : i + 1] for i, x in enumerate(xs)]).sum(0)
