"""How often the node at fault is named first, and how quickly, beside Polygraphy."""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx

import onnxstep
from benchmarks import zoo
from benchmarks.measuring import Usage, usage_of
from benchmarks.planting import Plant, Planter, erased
from benchmarks.reporting import at_most, print_table
from benchmarks.variants import Feed

SEEDS = {
    "minilm": range(35),
    "t5": range(35, 65),
    "resnet50": range(65, 90),
    "piper": range(90, 100),
}
FORMS = ("second model", "names erased", "dump", "dump without names")
LARGEST_REGION = 3

# Both tools exit with 1 on a mismatch, which here is the expected result.
_IGNORING_STATUS = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]) not in (0, 1))"


def main() -> None:
    _quantised()
    _planted()


def disguises(plant: Plant, seed: int, folder: Path) -> Iterator[tuple[str, object]]:
    """Yield the faulty side in each of `FORMS`."""
    for form, model in zip(FORMS, (plant.model, erased(plant.model, seed)), strict=False):
        (folder / "faulty.onnx").unlink(missing_ok=True)  # the last one may still be mapped
        onnx.save(model, folder / "faulty.onnx")
        yield form, folder / "faulty.onnx"
    np.savez(folder / "dump.npz", **plant.tensors)
    yield FORMS[2], folder / "dump.npz"
    yield FORMS[3], {f"blob{index}": value for index, value in enumerate(plant.tensors.values())}


def why_missed(model: onnxstep.Model, other: object, feed: Feed, node: str) -> str | None:
    """Return None if the node is named first, in a small enough region."""
    try:
        with onnxstep.compare(model, other, feed) as report:
            first = report.culprits[0].nodes if report.culprits else ()
    except onnxstep.Error as error:
        return str(error)
    if node in first and len(first) <= LARGEST_REGION:
        return None
    return f"named {len(first)} nodes, up to '{first[-1]}'" if first else report.summary


def trials(name: str, seeds: Sequence[int]) -> Iterator[tuple[str, str | None]]:
    """Yield each plant's form, and what went wrong in it, if anything did."""
    model, feed = onnxstep.load(zoo.path(name)), zoo.inputs(name)
    with tempfile.TemporaryDirectory() as folder:
        healthy = Path(folder, "healthy.onnx")
        onnx.save(onnx.load(zoo.path(name)), healthy, save_as_external_data=True)
        planter = Planter(onnx.load(healthy, load_external_data=False), feed, folder)
        for seed in seeds:
            plant = planter.plant(seed)
            for form, other in disguises(plant, seed, Path(folder)):
                miss = why_missed(model, other, feed, plant.node)
                yield form, miss and f"{name} {seed}, {form}: '{plant.node}', {plant.how}: {miss}"
    print(f"{name}: drawn again because it {dict(planter.discarded)}", file=sys.stderr)


def _planted() -> None:
    rows, totals, misses = [], Counter[str](), []
    for name, seeds in SEEDS.items():
        results = list(trials(name, seeds))
        hits = Counter(form for form, miss in results if miss is None)
        misses += [miss for _, miss in results if miss]
        totals += hits
        rows.append([name, len(seeds), *(hits[form] for form in FORMS)])
    rows.append(["all", sum(map(len, SEEDS.values())), *(totals[form] for form in FORMS)])
    title = f"Planted faults named first, among at most {LARGEST_REGION} nodes"
    print_table(title, ["Model", "Plants", *FORMS], rows)
    print("".join(f"\n- {miss}" for miss in misses))


def _quantised() -> None:
    first, second, feed = zoo.path("minilm"), zoo.path("minilm-int8"), zoo.inputs("minilm")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(inputs := Path(folder, "inputs.npz"), **feed)
        ours = _usage("onnxstep", "compare", first, "--against", second, "-i", inputs, "--json")
        theirs = _polygraphy(first, second, feed, Path(folder))
    culprit = json.loads(ours.output)["culprits"][0]["nodes"][-1]
    seconds = sum(each.seconds for each in theirs)
    failed = theirs[-1].output.count("FAILED | Output")
    cpu_seconds = sum(each.cpu_seconds for each in theirs)
    rows = [
        [
            "onnxstep",
            f"{ours.cpu_seconds:.1f}",
            f"{ours.seconds:.1f}",
            at_most(ours.seconds / seconds, 0.5),
            culprit,
        ],
        ["Polygraphy", f"{cpu_seconds:.1f}", f"{seconds:.1f}", "1", f"{failed} failed tensors"],
    ]
    header = ["Tool", "CPU seconds", "Seconds", "Ratio", "Result"]
    print_table("MiniLM against its int8 copy", header, rows)


def _polygraphy(first: Path, second: Path, feed: Feed, folder: Path) -> list[Usage]:
    """It compares two models by saving every tensor of one, then running the other."""
    from polygraphy.json import save_json

    inputs, saved = folder / "inputs.json", folder / "outputs.json"
    save_json([feed], str(inputs))
    options = ["--onnxrt", "--onnx-outputs", "mark", "all", "--load-inputs", inputs]
    return [
        _usage("polygraphy", "run", first, *options, "--save-outputs", saved),
        _usage("polygraphy", "run", second, *options, "--load-outputs", saved),
    ]


def _usage(tool: str, *arguments: str | Path) -> Usage:
    program = Path(sys.executable).with_name(tool)
    return usage_of([sys.executable, "-c", _IGNORING_STATUS, program, *arguments])
