"""Colours that mean different things stay apart for people with each kind of colour blindness."""

import re
from itertools import combinations, pairwise, product
from pathlib import Path

import numpy as np
import pytest

from onnxstep_app.web.graph.families import LEGEND

STYLES = Path(__file__).parents[2] / "assets" / "css"

# Machado, Oliveira and Fernandes (2009), at full severity. They act on linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protan": [[0.1523, 1.0526, -0.2049], [0.1145, 0.7863, 0.0992], [-0.0039, -0.0481, 1.0520]],
    "deutan": [[0.3673, 0.8606, -0.2280], [0.2801, 0.6725, 0.0474], [-0.0118, 0.0429, 0.9689]],
    "tritan": [[1.2555, -0.0767, -0.1788], [-0.0784, 0.9308, 0.1476], [0.0047, 0.6914, 0.3039]],
}
# Ottosson's Oklab, in which black and white are 1 apart and about 0.02 is just noticeable.
TO_CONES = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
TO_OKLAB = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
LEAST_DISTANCE = 0.08

TOLD_APART = [
    [f"graph-{family}" for family in LEGEND],
    ["graph-finite", "graph-inf", "graph-nan"],
    ["graph-fp16", "graph-bf16", "graph-fp32", "graph-fp64"],
    ["graph-current", "graph-error", "graph-selected"],
    ["good", "warn", "bad"],
    ["hue-1", "hue-2", "hue-3", "hue-4", "hue-5", "hue-other"],
    ["tensor-this", "tensor-other", "tensor-real", "tensor-difference"],
    ["tensor-low", "tensor-zero", "tensor-high"],
    ["tensor-low-outlier", "tensor-high-outlier"],
    ["tensor-nan", "tensor-inf"],
]
HEATMAP = [f"tensor-{stop}" for stop in ("low-outlier", "low", "zero", "high", "high-outlier")]

pytestmark = pytest.mark.parametrize(("theme", "vision"), list(product(["light", "dark"], VISIONS)))


def palette(theme):
    """Return the style sheets' colours by name, in sRGB from 0 to 1."""
    text = "".join(path.read_text(encoding="utf-8") for path in STYLES.glob("*.css"))
    blocks = re.findall(r":root \{([^}]*)", text)
    if theme == "dark":
        blocks += re.findall(r':root\[data-theme="dark"\] \{([^}]*)', text)
    values = dict(re.findall(r"--([\w-]+): (#\w{6}|var\(--[\w-]+\));", "".join(blocks)))

    def resolved(value):
        return value[1:] if value[0] == "#" else resolved(values[value[6:-1]])

    return {name: np.array([*bytes.fromhex(resolved(v))]) / 255 for name, v in values.items()}


def seen(colours, vision):
    """Return colours in Oklab, as they look to someone."""
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    simulated = np.clip(linear @ np.transpose(VISIONS[vision]), 0, 1)
    return np.cbrt(simulated @ np.transpose(TO_CONES)) @ np.transpose(TO_OKLAB)


def scale(colours, stops):
    return np.concatenate(
        [np.linspace(colours[a], colours[b], 16, endpoint=False) for a, b in pairwise(stops)]
    )


def test_colours_that_are_shown_together_differ(theme, vision):
    looks = {name: seen(colour, vision) for name, colour in palette(theme).items()}
    pairs = [pair for names in TOLD_APART for pair in combinations(names, 2)]
    distances = {(a, b): round(np.linalg.norm(looks[a] - looks[b]), 3) for a, b in pairs}
    assert {pair: far for pair, far in distances.items() if far < LEAST_DISTANCE} == {}


@pytest.mark.parametrize("name", ["tensor-nan", "tensor-inf"])
def test_nan_and_inf_look_like_no_finite_value(theme, vision, name):
    colours = palette(theme)
    offsets = seen(scale(colours, HEATMAP), vision) - seen(colours[name], vision)
    assert np.linalg.norm(offsets, axis=1).min() >= LEAST_DISTANCE


@pytest.mark.parametrize(
    "stops", [["graph-low", "graph-middle", "graph-high"], HEATMAP[2:], HEATMAP[2::-1]]
)
def test_a_scale_moves_steadily_away_from_the_lightness_of_the_page(theme, vision, stops):
    changes = np.diff(seen(scale(palette(theme), stops), vision)[:, 0])
    assert (changes > 0).all() if theme == "dark" else (changes < 0).all()
