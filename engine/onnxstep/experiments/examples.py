"""Where the metric is worst in one sample, as people see it."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from onnxstep.experiments.metrics.base import Example, Names, Outputs
from onnxstep.experiments.metrics.detections import Detections, Scene, scenes_of
from onnxstep.experiments.scoring import Scorer
from onnxstep.experiments.sides import Side
from onnxstep.model.graph import Model
from onnxstep.tensors.values import Tensor, Value


class Examples(NamedTuple):
    rows: tuple[Example, ...] = ()
    scene: Scene | None = None  # a detector's worst picture
    picture: Tensor | None = None  # that picture, as height × width × channels
    names: Names = {}  # noqa: RUF012 (it is never changed)


def examples_of(scorer: Scorer, side: Side, ours: Outputs, theirs: Outputs) -> Examples:
    metric = scorer.goal.metric
    is_seen = not scorer.goal.is_plain and ours.keys() >= set(scorer.needed)
    if not is_seen or (pair := scorer.pair(ours, theirs)) is None:
        return Examples()
    names = class_names(side.original)
    scenes = scenes_of(pair) if isinstance(metric, Detections) else []
    scene = max(scenes, key=lambda each: each.misses, default=None)
    pictures = (_picture(x, scene.picture) for x in side.scenario.inputs.values() if scene)
    picture = next((each for each in pictures if each is not None), None)
    return Examples(tuple(metric.examples(pair, names)), scene, picture, names)


def class_names(model: Model) -> Names:
    """Ultralytics puts them in the metadata, and transformers in a file beside the model."""
    listed = re.findall(r"(\d+): ['\"](.*?)['\"](?:, |})", model.metadata.get("names", ""))
    for folder in model.path.absolute().parents[:2] if model.path and not listed else ():
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            labels = json.loads((folder / "config.json").read_bytes())["id2label"]
            return {int(number): str(name) for number, name in labels.items()}
    return {int(number): name for number, name in listed}


def _picture(value: Value, index: int) -> Tensor | None:
    if not isinstance(value, np.ndarray) or value.ndim not in (3, 4) or value.dtype.hasobject:
        return None
    for picture in (value if value.ndim == 4 else value[None])[index : index + 1]:
        moved = picture if picture.shape[-1] in (1, 3) else np.moveaxis(picture, 0, -1)
        if moved.shape[-1] in (1, 3) and min(moved.shape[:2]) > 3:
            return np.asarray(moved)
    return None
