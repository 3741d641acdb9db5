"""The lines of Python that PyTorch's exporter says a node was made from."""

import re
from typing import NamedTuple

from onnxstep.model.graph import Node
from onnxstep.wording import clipped

LONGEST_TRACE = 20_000
_FRAME = re.compile(
    r'File "(?P<file>[^"\n]*)", line (?P<line>\d+), in (?P<name>.*)\n(?P<code>(?! *File ").*|)'
)


class SourceLine(NamedTuple):
    file: str
    line: str
    function: str
    code: str

    @property
    def file_name(self) -> str:
        return re.split(r"[/\\]", self.file)[-1]

    def __str__(self) -> str:
        return f"{self.file_name}:{self.line}{': ' * bool(self.code)}{self.code}"


def source_lines(node: Node) -> list[SourceLine]:
    """Return them innermost first."""
    trace = node.metadata.get("pkg.torch.onnx.stack_trace") or node.doc
    frames = [
        SourceLine(
            clipped(match["file"], 500),
            match["line"],
            clipped(match["name"]),
            clipped(match["code"].strip()),
        )
        for match in _FRAME.finditer(trace[-LONGEST_TRACE:] + "\n")
    ]
    # PyTorch's own layers say less than the user's line that called them.
    frames.reverse()
    own = [frame for frame in frames if not re.search(r"[/\\]torch[/\\]", frame.file)]
    return own or frames
