"""All that onnxstep knows of a runtime. Each module in `adapters/` defines one `ADAPTER`.

Those modules are imported for `--help` too, so they import NumPy and their runtime only inside
functions.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, NamedTuple

# `level` by the runtime's own name for it, `provider`, the optimisers that are `disabled`, and
# the user's `runtime_options`.
Options = Mapping[str, Any]
Session = Callable[[dict[str, Any]], list[Any]]  # inputs by name, to outputs in the model's order
Load = Callable[[str, Options], Session]  # takes a model's path


class UnusableError(Exception):
    """The runtime can't be used as it was asked for, whatever the model."""


class Arithmetic(NamedTuple):
    """A coarser float type that a runtime computes a float32 model in."""

    name: str  # in sentences
    dtype: str  # that rounds as coarsely
    off: Mapping[str, str]  # the runtime options that turn it off, if any do


class Watched(NamedTuple):
    """A session that can tell about itself."""

    run: Session
    # The runtime's own names of the nodes that each provider or device took. Where one took them
    # all, they needn't be named.
    placement: Mapping[str, Sequence[str]] | None = None
    arithmetic: Arithmetic | None = None
    idle: str | None = None  # the provider that was asked for, if it took no node


@dataclass(frozen=True)
class Optimiser:
    """For a runtime whose graph optimisations can be turned down, watched and disabled."""

    levels: Mapping[str, str]  # our names to its own, from "none" to "all"
    # From a verbose run's log, and whether that run failed: the passes that may have changed the
    # graph, likeliest first, and every pass that is known.
    passes: Callable[[str, bool], tuple[list[str], list[str]]]


@dataclass(frozen=True)
class Adapter:
    """`load` and `helpers` are copied into reproducers, so they stand alone.

    Besides one another, they may use only `UnusableError` and what they import themselves.
    """

    name: str  # as `--against` takes it
    module: str
    load: Load
    version: Callable[[], str]  # imports it too, before any run's time limit starts
    extra: str | None = None  # of ours, that installs it
    label: str = ""  # in sentences, if that isn't the name
    about: str = ""  # in menus
    rank: int = 50  # in lists, lowest first
    environment: Mapping[str, str] = field(default_factory=dict)

    needs_fixed_shapes: bool = False  # it takes no open size, and no shape that comes as an input
    keeps_types: bool = False  # its results always have the types that the operators prescribe
    builds: bool = False  # loading may compile an engine, which takes long
    takes_options: bool = False
    optimiser: Optimiser | None = None
    provider: str | None = None  # the default, if it has providers
    can_profile: bool = False

    # Takes the place of `load` in the child, where the options also hold `verbose`, an
    # `optimised_file` to save its graph as, and `profiling`.
    load_watched: Callable[[str, Options], Watched] | None = None
    tidy: Callable[[str], str] = str  # takes out of an error what tells the user nothing
    # Its known departures from ONNX, given the culprits' operators and their results' types.
    hints: Callable[[Collection[str], Collection[str]], list[str]] = lambda ops, types: []
    remedies: Mapping[str, str] = field(default_factory=dict)  # KEY=VALUE, and the fault it cures
    helpers: Sequence[Callable[..., Any]] = ()
    function: Callable[..., Any] | None = None  # if the runtime is a user's own

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def levels(self) -> list[str]:
        return list(self.optimiser.levels) if self.optimiser else []

    @property
    def is_installed(self) -> bool:
        return not self.module or find_spec(self.module.partition(".")[0]) is not None
