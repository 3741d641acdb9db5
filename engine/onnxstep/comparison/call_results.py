"""How two sides stand in each of many calls, as plain data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CallResult:
    """One call, in which each side has its own state and both have our tokens."""

    call: int
    sqnr_db: float  # of the logits that the token is chosen by, or of a stream's worst result
    max_abs: float | None
    kl: float | None = None  # of their choices from ours
    margin: float | None = None  # by which our best choice leads the next, in logits
    their_margin: float | None = None
    parts: bool = False  # whether the sides choose differently
    ours: str = ""  # the choices in words, of the text or the row in which they differ most
    theirs: str = ""

    @property
    def severity(self) -> tuple[float, float]:
        """Sorts the worst first."""
        return -(self.kl or 0), self.sqnr_db

    def to_dict(self) -> dict[str, Any]:
        figures = ("sqnr_db", "max_abs", "kl", "margin", "their_margin")
        finite = {
            n: x if (x := getattr(self, n)) is None or math.isfinite(x) else None for n in figures
        }
        return {"call": self.call, **finite, "parts": self.parts}


@dataclass(frozen=True)
class CallsResult:
    rows: Sequence[CallResult]
    unit: str  # what a call is for: "token", "chunk" or "call"
    layers: Mapping[str, Sequence[float | None]]  # the SQNR at the end of each, in each call
    examined: Sequence[int]  # the calls that were compared node by node; −1 is the encoder
    ranked_at: int | None  # the call by whose results the culprits are ranked, if not by all
    generation: Mapping[str, Any] | None = None  # `tokens`, `text`, `their_tokens` and `parts_at`

    @property
    def parts_at(self) -> int | None:
        return next((each.call for each in self.rows if each.parts), None)

    def to_dict(self) -> dict[str, Any]:
        own = {"stream": {"parts_at": self.parts_at}}
        return {
            **({"generation": dict(self.generation)} if self.generation else own),
            "calls": [each.to_dict() for each in self.rows],
            "examined_calls": [number for number in self.examined if number >= 0],
        }
