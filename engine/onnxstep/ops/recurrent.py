"""RNN, GRU and LSTM. Each is a cell, and one loop runs any of them over a sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from onnxstep.errors import KernelError
from onnxstep.ops.arguments import check_shape
from onnxstep.ops.elementwise import binary
from onnxstep.ops.gates import Gate, clipped, gates_named
from onnxstep.ops.registry import op, passes_on
from onnxstep.tensors import memory, threads
from onnxstep.tensors.values import Shape, Tensor

Direction = Literal["forward", "reverse", "bidirectional", "foward"]  # GRU-1's default has the typo
Product = Callable[[Tensor], Tensor]  # multiplies rows by a weight matrix, into a new tensor
State = tuple[Tensor, ...]  # the hidden state first


class Cell(NamedTuple):
    """One direction: `project` takes all inputs at once, and `step` one of its results."""

    project: Product
    bias: Tensor
    step: Callable[..., State]


@dataclass(kw_only=True)
class Recurrence:
    """The attributes that the recurrent operators share."""

    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()
    activations: Sequence[str] = ()
    clip: float | None = None
    direction: Direction = "forward"
    hidden_size: int | None = None
    layout: Literal[0, 1] = 0

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    def sizes(self, x: Tensor, r: Tensor, hidden_axis: int) -> tuple[int, int]:
        """Return the number of directions and the hidden size."""
        if x.ndim != 3 or r.ndim != 3:
            raise KernelError("its input and its weights need 3 axes each")
        return self.directions, self.hidden_size or r.shape[hidden_axis]

    def checked(
        self, x: Tensor, w: Tensor, r: Tensor, b: Tensor | None, gates: int
    ) -> tuple[int, Tensor]:
        """Return the hidden size and the bias."""
        count, hidden = self.sizes(x, r, 2)
        check_shape(w, "its weight W", (count, gates * hidden, x.shape[2]))
        check_shape(r, "its weight R", (count, gates * hidden, hidden))
        return hidden, _optional("bias", b, (count, 2 * gates * hidden), x)

    def gates(self, *defaults: str) -> list[list[Gate]]:
        """Return each direction's activations."""
        each, count = len(defaults), self.directions
        names = self.activations or defaults * count
        if len(names) not in (each * count, each * 2):  # RNN's default names two in any case
            raise KernelError(f"it names {len(names)} activations, but needs {each * count}")
        gates = gates_named(names, self.activation_alpha, self.activation_beta)
        return [gates[i * each : (i + 1) * each] for i in range(count)]


@threads.one_blas_thread
def unroll(
    x: Tensor,
    cells: Sequence[Cell],
    lengths: Tensor | None,
    initial: Sequence[Tensor | None],
    hidden: int,
    layer: Recurrence,
) -> tuple[Tensor, ...]:
    """Run a cell for each direction. Returns every hidden state, then each last state."""
    direction, layout = layer.direction, layer.layout
    x = x.swapaxes(0, 1) if layout else x
    steps, batch, features = x.shape
    ends = _checked_lengths(lengths, steps, batch)
    shape = (batch, len(cells), hidden) if layout else (len(cells), batch, hidden)
    finals = [_optional("initial state", each, shape, x).copy() for each in initial]
    states = [each.swapaxes(0, 1) if layout else each for each in finals]
    y = memory.empty((steps, len(cells), batch, hidden), x.dtype)
    rows = memory.contiguous(x).reshape(steps * batch, features)
    for index, cell in enumerate(cells):
        inputs = cell.project(rows).reshape(steps, batch, len(cell.bias))
        inputs += cell.bias
        times = range(steps)[:: -1 if index or direction == "reverse" else 1]
        last = _walk(cell, inputs, times, ends, tuple(each[index] for each in states), y[:, index])
        for state, value in zip(states, last, strict=True):
            state[index] = np.where(ends > 0, value, 0)  # an empty sequence has no last output
    return memory.contiguous(y.transpose(2, 0, 1, 3)) if layout else y, *finals


def _walk(cell: Cell, inputs: Tensor, times: range, ends: Tensor, state: State, y: Tensor) -> State:
    shortest = int(ends.min(initial=len(inputs)))
    for time in times:
        after = cell.step(inputs[time], *state)
        if time < shortest:
            y[time], state = after[0], after
        else:
            running = time < ends
            y[time] = np.where(running, after[0], 0)
            state = tuple(np.where(running, *pair) for pair in zip(after, state, strict=True))
    return state


def _checked_lengths(lengths: Tensor | None, steps: int, batch: int) -> Tensor:
    """Return each sequence's length, as a column."""
    if lengths is None:
        return np.full((batch, 1), steps)
    check_shape(lengths, "its sequence_lens", (batch,))
    if ((lengths < 0) | (lengths > steps)).any():
        raise KernelError(f"sequence_lens must lie between 0 and the input's {steps} steps")
    return lengths[:, None]


def _optional(name: str, value: Tensor | None, shape: Shape, like: Tensor) -> Tensor:
    if value is None:
        return np.zeros(shape, like.dtype)
    check_shape(value, f"its {name}", shape)
    return value


def _times(weights: Tensor) -> Product:
    if weights.shape[1] == 1:  # `dot` skips a lone factor of 0, and so loses NaN and Inf
        return partial(binary, np.multiply, weights.T)
    return partial(_multiply, memory.contiguous(weights).T)


def _multiply(matrix: Tensor, rows: Tensor) -> Tensor:
    y = memory.empty((len(rows), matrix.shape[1]), rows.dtype)
    return threads.product(rows, matrix, y) if len(rows) > 1 else rows.dot(matrix, out=y)


def _rnn_cell(w: Tensor, r: Tensor, b: Tensor, gate: Gate) -> Cell:
    recur = _times(r)
    return Cell(_times(w), b.reshape(2, -1).sum(0), lambda x, h: (gate(x + recur(h)),))


def _gru_cell(w: Tensor, r: Tensor, b: Tensor, f: Gate, g: Gate, linear_first: int) -> Cell:
    size = r.shape[1]
    to_gates, to_candidate = _times(r[: 2 * size]), _times(r[2 * size :])
    gate_bias, candidate_bias = b[3 * size : 5 * size], b[5 * size :]

    def step(x: Tensor, h: Tensor) -> State:
        gates = f(x[:, : 2 * size] + to_gates(h) + gate_bias)
        update, reset = gates[:, :size], gates[:, size:]
        if linear_first:
            recalled = reset * (to_candidate(h) + candidate_bias)
        else:
            recalled = to_candidate(reset * h) + candidate_bias
        return ((1 - update) * g(x[:, 2 * size :] + recalled) + update * h,)

    return Cell(_times(w), b[: 3 * size], step)


def lstm_cell(
    project: Product,
    recur: Product,
    b: Tensor,
    peepholes: Tensor | None,
    gates: Sequence[Gate],
    clip: float | None,
    input_forget: int,
) -> Cell:
    """Return one direction of an LSTM. `clip` bounds the four gates' inputs, and not the cell."""
    size = len(b) // 8
    f, g, squash = clipped(gates[0], clip), clipped(gates[1], clip), gates[2]
    enter, show, keep, fresh = (np.s_[..., i * size : (i + 1) * size] for i in range(4))

    def step(x: Tensor, h: Tensor, c: Tensor) -> State:
        z = recur(h)
        z += x
        if peepholes is not None:
            z[enter] += peepholes[enter] * c
            z[keep] += peepholes[keep] * c
        opened = f(z[:, : 3 * size])
        c = c * (1 - opened[enter] if input_forget else opened[keep])
        c += opened[enter] * g(z[fresh])
        shown = opened[show] if peepholes is None else f(z[show] + peepholes[show] * c)
        return shown * squash(c), c

    return Cell(project, b.reshape(2, -1).sum(0), step)


@op("RNN", ignores=["output_sequence"])
@passes_on(Recurrence)
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    /,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(**attributes)
    hidden, b = layer.checked(x, w, r, b, 1)
    gates = layer.gates("Tanh")
    cells = [_rnn_cell(w[i], r[i], b[i], clipped(f, layer.clip)) for i, (f,) in enumerate(gates)]
    return unroll(x, cells, lengths, [h], hidden, layer)


@op("GRU", ignores=["output_sequence"])
@passes_on(Recurrence)
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    /,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(**attributes)
    hidden, b = layer.checked(x, w, r, b, 3)
    cells = [
        _gru_cell(
            w[i], r[i], b[i], clipped(f, layer.clip), clipped(g, layer.clip), linear_before_reset
        )
        for i, (f, g) in enumerate(layer.gates("Sigmoid", "Tanh"))
    ]
    return unroll(x, cells, lengths, [h], hidden, layer)


@op("LSTM", ignores=["output_sequence"])
@passes_on(Recurrence)
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    p: Tensor | None = None,
    /,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    layer = Recurrence(**attributes)
    hidden, b = layer.checked(x, w, r, b, 4)
    if p is not None:
        check_shape(p, "its peephole weight P", (layer.directions, 3 * hidden))
    peepholes = [None] * layer.directions if p is None else list(p)
    cells = [
        lstm_cell(_times(w[i]), _times(r[i]), b[i], peepholes[i], gates, layer.clip, input_forget)
        for i, gates in enumerate(layer.gates("Sigmoid", "Tanh", "Tanh"))
    ]
    return unroll(x, cells, lengths, [h, c], hidden, layer)
