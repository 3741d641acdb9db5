"""Draws the gist of a public result, for a prompt or a notebook."""

from functools import singledispatch

from onnxstep.display import Displayed, Form
from onnxstep.present import card, checks, comparison, repair, stop
from onnxstep.present.blocks import Section
from onnxstep.present.notebook import as_html
from onnxstep.present.text import as_text


@singledispatch
def _gist(result: Displayed) -> list[Section]:
    raise TypeError(f"A {type(result).__name__} has no gist.")


for _module in (card, checks, comparison, repair, stop):
    _gist.register(_module.gist)


def draw(result: Displayed, form: Form) -> str:
    return as_html(_gist(result)) if form == "html" else as_text(_gist(result))
