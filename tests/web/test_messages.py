"""The page's messages name its own controls, and not the command line's options."""

import ast
import re
from pathlib import Path

import pytest

import onnxstep
from onnxstep_app.web.messages import in_page_words

# The page has no control for these, and none of its own leads to the second and third.
ONLY_ON_THE_COMMAND_LINE = {"--plugin", "--jobs", "--scheduler"}


def sentences():
    """Yield the engine's texts that aren't docstrings, with a word for each value in them."""
    for path in Path(onnxstep.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        inner = {part for x in nodes if isinstance(x, ast.JoinedStr) for part in x.values}
        inner |= {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - inner if path.name != "installing.py" else ():
            if isinstance(node, ast.JoinedStr):
                yield "".join(x.value if isinstance(x, ast.Constant) else "1" for x in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_no_advice_of_the_engine_keeps_its_flag():
    flagged = [text for text in sentences() if " " in text and re.search(r"(?<!\S)--[a-z]", text)]
    assert flagged
    left = {x: set(re.findall(r"--[a-z-]+", in_page_words(x))) for x in flagged}
    assert [text for text, flags in left.items() if flags - ONLY_ON_THE_COMMAND_LINE] == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("That leaves room for --generate 12.", "That leaves room for 12 new tokens."),
        ("Say it with --chunk N.", "Say it with “Chunk”. See Many calls, in the model's menu."),
        ("There is no node 'a--text'.", "There is no node 'a--text'."),
    ],
)
def test_advice_is_reworded_and_names_are_not(text, shown):
    assert in_page_words(text) == shown
