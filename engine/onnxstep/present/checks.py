"""The checks of one model."""

from onnxstep.checks.results import NOTHING_GIVEN, CheckResult, Checks, Given
from onnxstep.present.blocks import Line, Section, Tone, lines

UNREACHED_SHOWN = 10
TONES: dict[str, Tone] = {
    "passed": "good",
    "warning": "warning",
    "failed": "bad",
    "skipped": "muted",
}


def sections(found: Checks, given: Given = NOTHING_GIVEN) -> list[Section]:
    width = max(len(each.name) for each in found.checks)
    rows = [
        Line(
            f"{each.status:<7}  {each.name:<{width}}  {each.message}",
            TONES[each.status] if each.status != "passed" else "",
            [f"{'':<{width + 9}}{command}"] if (command := found.command(each, given)) else [],
        )
        for each in found.checks
    ]
    unreached = lines(*(each.message for each in found.unreached))
    return [
        Section(lines=[verdict(found)]),
        Section(lines=rows),
        Section("Not checked", unreached, most=UNREACHED_SHOWN),
    ]


def gist(found: Checks) -> list[Section]:
    return sections(found)


def verdict(found: Checks) -> Line:
    return Line(found.summary, "good" if found.verdict == "ok" else "bad")


def line(check: CheckResult) -> Line:
    """For a place that shows the status by the tone."""
    skipped = "skipped. " * (check.status == "skipped")
    return Line(f"{check.name}: {skipped}{check.message}", TONES[check.status])
