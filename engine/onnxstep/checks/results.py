"""What the checks found, as plain data."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from onnxstep.display import Displayed
from onnxstep.model.graph import Finding, Model
from onnxstep.wording import counted, listed, printable

Status = Literal["passed", "warning", "failed", "skipped"]


class Outcome(NamedTuple):
    status: Status
    message: str
    nodes: Sequence[str] = ()
    more: Sequence[str] = ()  # the command that shows more, and its options


class Given(NamedTuple):
    """The command line's options that a further command needs to see the same run."""

    plugins: Sequence[str] = ()
    inputs: Sequence[str] = ()
    calls: Sequence[str] = ()


NOTHING_GIVEN = Given()


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    message: str
    nodes: tuple[str, ...]  # by address, the one to look at first
    more: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Displayed):
    model: Model
    checks: list[CheckResult]
    unreached: list[Finding]  # the branches and bodies that never ran, and so weren't checked

    @property
    def verdict(self) -> Literal["ok", "failed"]:
        return "failed" if any(each.status == "failed" for each in self.checks) else "ok"

    @property
    def summary(self) -> str:
        counts = Counter(each.status for each in self.checks)
        failed = [each.name for each in self.checks if each.status == "failed"]
        start = f"fails {listed(failed, '', most=len(failed))}" if failed else "fails no check"
        rest = [
            f"{counts['passed']} passed",
            *[counted(counts["warning"], "warning")] * bool(counts["warning"]),
        ]
        rest += [f"{counts['skipped']} skipped"] * bool(counts["skipped"])
        return f"{self.model.name} {start} ({', '.join(rest)})."

    def __getitem__(self, name: str) -> CheckResult:
        return {each.name: each for each in self.checks}[name]

    def command(self, check: CheckResult, given: Given = NOTHING_GIVEN) -> str | None:
        """Return the command that shows more."""
        if not check.more:
            return None
        name, *options = check.more
        if name != "info" and "--dim" not in options:
            # These two are about one call, whose other inputs the calls would have worked out.
            is_one_call = check.name in ("batch", "padding") and given.calls
            options += [*given.inputs, *(["--fill"] if is_one_call else given.calls)]
        model = str(self.model.hub or self.model.path or "MODEL")
        return shlex.join(["onnxstep", name, model, *options, *given.plugins])

    def to_dict(self, given: Given = NOTHING_GIVEN) -> dict[str, Any]:
        """Return what `onnxstep check --json` prints."""
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "checks": [
                {
                    "name": each.name,
                    "status": each.status,
                    "message": each.message,
                    "nodes": list(each.nodes),
                    "command": self.command(each, given),
                }
                for each in self.checks
            ],
            "unreached": [{"node": each.node, "message": each.message} for each in self.unreached],
        }

    def __repr__(self) -> str:
        return f"<Checks: {printable(self.summary)}>"
