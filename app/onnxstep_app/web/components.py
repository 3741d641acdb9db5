"""Our own Dash components. Their other halves are in assets/js/dash/components.js."""

from typing import Any

from dash.development.base_component import Component


class _Ours(Component):
    _namespace = "onnxstep"

    def __init__(self, **props: Any) -> None:
        self._type = type(self).__name__
        self._prop_names = self.available_properties = list(props)
        self._valid_wildcard_attributes = self.available_wildcard_properties = []
        vars(self).update(props)

    def __bool__(self) -> bool:
        return True  # Dash's are false while they have no children


class Exchange(_Ours):
    """The quick exchange that paints a step, and writes the Stores when stepping rests.

    Its `outcome` takes how a callback's work ended; see `commands.py`.
    """

    def __init__(self, id: str) -> None:
        super().__init__(id=id, outcome=None)


class Live(_Ours):
    """Shows what the `parts.live` function of this name returns, after every step.

    Dash doesn't track the components inside, so they use `does` and `shows` and no callbacks.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name)


class GraphCanvas(_Ours):
    """The graph. A callback can read or set its `selection`: `{"node": …, "tensor": …}`."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id, selection=None)


class GraphOutline(_Ours):
    """The graph's search box and outline."""


class DropTarget(_Ours):
    """Streams files that are dropped on the page to the server.

    `dropped` gets their `paths`, and the path `fields` of any dialog that is open.
    """

    def __init__(self, id: str) -> None:
        super().__init__(id=id, dropped=None)


class FileChooser(_Ours):
    """A button that streams the chosen files to the server, and types their path into a field."""

    def __init__(self, label: str, into: str | dict[str, Any]) -> None:
        super().__init__(label=label, into=into)


class Icon(_Ours):
    """One of the symbols in assets/icons.svg."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)


class GridState(_Ours):
    """Tells the AG Grid `{"grid": name}` of its rows and its marked row. `grids.py` makes them."""

    def __init__(
        self,
        name: str,
        version: str,
        size: int,
        current: object,
        opens: str | None,
        tail: list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(
            name=name, version=version, size=size, current=current, opens=opens, tail=tail
        )


class Name(_Ours):
    """A name that is cut to fit its box. `names.py` makes them."""

    def __init__(self, words: list[tuple[str, bool]]) -> None:
        super().__init__(words=words)


class LiveInput(_Ours):
    """An `input` or a `select` for a `Live` pane, where `dcc`'s fields can't work."""

    def __init__(self, tag: str = "input", children: Any = None, **attributes: Any) -> None:
        super().__init__(tag=tag, children=children, **attributes)


class TensorPictures(_Ours):
    """Draws the inspected tensor, from the feed of that name. It is large, so it travels apart."""

    def __init__(self, feed: str) -> None:
        super().__init__(feed=feed)
