"""How long people wait for an answer, with every core in use.

python -m benchmarks.answers [--beside CHECKOUT] [--large]

- Commands: the median wall time of the whole command, in turns with another version's.
- Verdict: from the call of `compare` on a loaded model to the first progress that says
  "Mismatch". The process has run neither side before. The bound is five forward runs of each,
  as the executor does them on a model that it has just opened.
- `--large` compares a pair of 3 billion weights under `--memory 4GB`. It writes 9 GB.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import onnxstep
from benchmarks import large_pair, zoo
from benchmarks.measuring import all_cores, command_usage, interleaved, seconds_of, usage_of
from benchmarks.reporting import at_most, print_table

PAIRS = {
    "ResNet-50 against QDQ": ("resnet50_photo", "resnet50_photo-qdq_channels"),
    "SmolLM2 against 4 bits": ("smollm2_builder_fp32", "smollm2_builder"),
}
ROUNDS, FORWARD_RUNS = 3, 5

Words = list[str | Path]


def _inputs(name: str, folder: Path) -> Path:
    np.savez(file := folder / f"{name}.npz", **zoo.inputs(name))
    return file


def _command_row(label: str, words: Words, target: float, checkout: Path | None) -> list[str]:
    def seconds(version: Path | None) -> float:
        return command_usage(words, version, all_cores).seconds

    times = interleaved({x: partial(seconds, x) for x in dict.fromkeys((None, checkout))}, ROUNDS)
    ratio = [at_most(times[None] / times[checkout], target)] if checkout else []
    return [label, *(f"{each:.1f} s" for each in times.values()), *ratio]


def _print_commands(folder: Path, checkout: Path | None) -> None:
    rows = []
    for label, (name, copy) in PAIRS.items():
        words = ["compare", zoo.path(name), "--against", zoo.path(copy)]
        words += ["-i", _inputs(name, folder)]
        rows.append(_command_row(f"`compare` {label}", words, 0.333, checkout))
    words = ["precision", zoo.path("t5"), "-i", _inputs("t5", folder)]
    rows.append(_command_row("`precision` on T5's encoder", words, 0.5, checkout))
    beside = [checkout.name, "Ratio"] if checkout else []
    print_table("Whole commands", ["Command", "onnxstep", *beside], rows)


def time_verdict(name: str, copy: str) -> None:
    """Print the seconds to the verdict, to the whole ranking, and of a run of each side."""
    files, feed, said = (zoo.path(name), zoo.path(copy)), zoo.inputs(name), []
    models, compare = [onnxstep.load(each) for each in files], onnxstep.compare

    def note(stage: str, *_: object) -> None:
        if not said and stage.startswith("Mismatch"):
            said.append(time.perf_counter() - start)

    def run_both() -> None:
        for file in files:
            onnxstep.Session(onnxstep.load(file), feed).resume()

    start = time.perf_counter()
    whole = seconds_of(lambda: compare(*models, feed, progress=note))
    print(json.dumps([said[0], whole, interleaved({0: partial(seconds_of, run_both)}, 3)[0]]))


def _verdict_row(label: str) -> list[str]:
    code = f"from benchmarks.answers import time_verdict; time_verdict{PAIRS[label]}"
    verdict, whole, runs = json.loads(
        usage_of([sys.executable, "-c", code], threads=all_cores).output
    )
    times = (f"{each:.2f} s" for each in (verdict, whole, runs))
    return [label, *times, at_most(verdict / runs, FORWARD_RUNS)]


def _print_large(folder: Path) -> None:
    model, copy = folder / "float16.onnx", folder / "4bit.onnx"
    large_pair.write(model, is_quantised=False)
    large_pair.write(copy, is_quantised=True)
    weights = sum(each.stat().st_size for each in folder.glob("*.data"))
    words = ["compare", model, "--against", copy, "--memory", "4GB", "--json"]
    usage = command_usage(words, threads=all_cores)
    first = json.loads(usage.output)["culprits"][0]["nodes"][-1]
    sizes = (f"{each / 1e9:.1f} GB" for each in (weights, usage.peak_bytes))
    row = ["Float16 against 4 bits", *sizes, f"{usage.seconds:.0f} s", first, large_pair.SPOILT]
    header = ["Pair", "Weights", "Peak", "Time", "First culprit", "Planted"]
    print_table("Three billion weights under `--memory 4GB`", header, [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="of another version")
    parser.add_argument("--large", action="store_true", help="only the pair of 3 billion weights")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.large:
            _print_large(Path(folder))
            return
        _print_commands(Path(folder), arguments.beside)
    header = ["Pair", "Verdict", "Ranking", "A run of each side", "Verdict, in runs"]
    print_table("The verdict before the ranking", header, map(_verdict_row, PAIRS))


if __name__ == "__main__":
    main()
