"""The built-in examples. The scripts in tools/ make their files."""

from pathlib import Path
from typing import Any, NamedTuple

from onnxstep.errors import Error, suggestion
from onnxstep_app.resources import ASSETS


class Example(NamedTuple):
    name: str
    title: str
    try_this: str
    twin: str | None = None  # a second model, which opening this one compares it with
    goal: tuple[str | None, float | None] = (None, None)  # that comparison's metric and target
    tokens: int = 0  # to generate. Such an example has a folder, since it has several files

    @property
    def model(self) -> Path:
        return ASSETS.joinpath("examples", self.name if self.tokens else "", f"{self.name}.onnx")

    @property
    def calls(self) -> dict[str, Any]:
        """The options for many calls."""
        later = self.model.with_stem(f"{self.name}_with_past")
        return {"generate": self.tokens, "with_past": later} if self.tokens else {}

    @property
    def inputs(self) -> Path:
        return self.model.with_suffix(".npz")

    @property
    def against(self) -> Path | None:
        return self.model.with_stem(self.twin) if self.twin else None


EXAMPLES = [
    Example(
        "digits", "Digit classifier", "Press n, and watch a handwritten digit become ten scores."
    ),
    Example(
        "draining", "A loop that turns NaN", "Break on the first NaN, step back, edit, continue."
    ),
    Example(
        "transformer",
        "A wrongly converted transformer block",
        "See which node is to blame, and export a reproducer.",
        twin="converted",
    ),
    Example(
        "overflow",
        "A block that float16 ruins",
        "Open the Precision tab, find the first Inf, and rescue the model.",
    ),
    Example(
        "detector",
        "A detector that int8 blinds",
        "See the boxes that are lost, then repair the copy and save it.",
        twin="detector_int8",
        goal=("detections", 0.95),
    ),
    Example(
        "decoder",
        "A decoder that loses its place",
        "Press ] for each token, then choose Against, Without its cache.",
        tokens=16,
    ),
]


def find_example(name: str) -> Example:
    known = {example.name: example for example in EXAMPLES}
    if name not in known:
        raise Error(
            f"There is no example '{name}'.{suggestion(name, known)} They are {', '.join(known)}."
        )
    return known[name]


def example_at(path: Path | None) -> Example | None:
    return next((example for example in EXAMPLES if example.model == path), None)
