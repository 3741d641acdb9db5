"""A layered, top-to-bottom layout of nested boxes: plain data in, coordinates out.

Each group is laid out on its own, in the classic stages: `layers` (with `ranking`), `ordering`,
`placing` and `routing`. `panel` runs them, and `nesting` ties the groups together and caches them.
"""

from onnxstep_app.layout.diagram import LIGHT, ROOT, Box, Diagram, Drawing, Frame, Net, Route
from onnxstep_app.layout.nesting import Layout

__all__ = ["LIGHT", "ROOT", "Box", "Diagram", "Drawing", "Frame", "Layout", "Net", "Route"]
