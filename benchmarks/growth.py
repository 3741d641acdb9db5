"""How a command's time grows with a model's size. Ten times the size may take 12 times as long.

python -m benchmarks.growth [--scale N] [--beside CHECKOUT]

Times are the CPU's, of the whole command on one thread. Starting Python would hide the growth, so
the second ratio is of what is left after taking off the time for a model of size one.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from benchmarks.measuring import command_usage
from benchmarks.reporting import at_most, print_table

WIDTH = 64
HEADER = '<ir_version: 10, opset_import: ["": 18]>'


def growing_sequence(trips: int, gain: float = 1.0) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"""{HEADER}
    grow (float[{WIDTH}] x) => (float[?] y) <int64 trips = {{{trips}}}, float gain = {{{gain}}}> {{
        empty = SequenceEmpty()
        last, all = Loop(trips, "", x, empty) <body = g (
            int64 i, bool go, float[{WIDTH}] a, seq(float[{WIDTH}]) some
        ) => (bool on, float[{WIDTH}] d, seq(float[{WIDTH}]) more) {{
            on = Identity(go)
            b = Add(a, x)
            c = Mul(b, gain)
            d = Tanh(c)
            more = SequenceInsert(some, d)
        }}>
        y = ConcatFromSequence<axis = 0>(all)
    }}""")


def overflowing_layers(count: int, join: str = "Concat<axis = 0>") -> onnx.ModelProto:
    """Each layer squares values that float16 can hold, and divides by the root of their mean.

    If their results are joined by Add, the rounding errors add up too, so that
    the large model needs a longer search than the small one.
    """
    layers = [
        f"""
        [layer{i}_scale] large{i} = Mul(x{i}, gain)
        [layer{i}_square] square{i} = Mul(large{i}, large{i})
        [layer{i}_mean] mean{i} = ReduceMean(square{i})
        [layer{i}_root] root{i} = Sqrt(mean{i})
        [layer{i}_divide] unit{i} = Div(large{i}, root{i})
        [layer{i}_bend] bent{i} = Sin(unit{i})
        [layer{i}_join] all{i} = {join}(all{i - 1}, bent{i})
        [layer{i}_next] x{i + 1} = Identity(x{i})"""
        for i in range(1, count + 1)
    ]
    return onnx.parser.parse_model(f"""{HEADER}
    layers (float[{WIDTH}] x) => (float[?] y) <float gain = {{1000}}> {{
        x1 = Identity(x)
        all0 = Identity(x)
        {"".join(layers)}
        y = Identity(all{count})
    }}""")


class Case(NamedTuple):
    title: str
    build: Callable[[int], onnx.ModelProto]
    size: int
    command: str
    other: Callable[[int], onnx.ModelProto] | None = None


CASES = [
    Case("`precision`, iterations that grow a sequence", growing_sequence, 100, "precision"),
    Case("`profile`, the same", growing_sequence, 100, "profile"),
    Case(
        "`compare` with a changed copy, the same",
        growing_sequence,
        100,
        "compare",
        lambda trips: growing_sequence(trips, gain=1.1),
    ),
    Case("`precision`, layers that overflow", overflowing_layers, 20, "precision"),
    Case(
        "The same, with errors that add up",
        partial(overflowing_layers, join="Add"),
        20,
        "precision",
    ),
]


def _seconds(case: Case, size: int, folder: Path, checkout: Path | None = None) -> float:
    model, other, inputs = folder / "model.onnx", folder / "other.onnx", folder / "inputs.npz"
    onnx.save(case.build(size), model)
    np.savez(inputs, x=np.linspace(-1, 1, WIDTH, dtype=np.float32))
    words: list[str | Path] = [case.command, model, "-i", inputs, "--json"]
    if case.other:
        onnx.save(case.other(size), other)
        words += ["--against", other]
    return command_usage(words, checkout).cpu_seconds


def _rows(folder: Path, scale: int, checkout: Path | None) -> Iterator[list[str]]:
    for case in CASES:
        sizes = case.size * scale, case.size * scale * 10
        start, small, large = (_seconds(case, size, folder) for size in (1, *sizes))
        row = [f"{case.title}: {sizes[0]:,} and {sizes[1]:,}", f"{small:.1f} s", f"{large:.1f} s"]
        row += [at_most(large / small, 12), f"{(large - start) / max(small - start, 0.01):.1f}"]
        if checkout:
            small, large = (_seconds(case, size, folder, checkout) for size in sizes)
            row.append(f"{small:.1f} s, {large:.1f} s: {large / small:.1f}")
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="times the usual sizes")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="of another version")
    arguments = parser.parse_args()
    header = ["Command", "Small", "Large", "Ratio", "Without starting"]
    header += [arguments.beside.name] if arguments.beside else []
    with tempfile.TemporaryDirectory() as folder:
        print_table("Growth", header, _rows(Path(folder), arguments.scale, arguments.beside))


if __name__ == "__main__":
    main()
