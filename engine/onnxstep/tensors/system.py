"""How much more memory the system would give this process, inside a container too."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

MEMBERSHIP = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
_UNLIMITED = 1 << 62  # how version 1 says so; reading its other files would slow every Session


class _Version(NamedTuple):
    """What a version of Linux's control groups calls things."""

    mount: str
    limit: str
    usage: str
    caches: tuple[str, ...]  # in memory.stat; the kernel drops these before it kills


_V1 = _Version(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Version("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def available_memory() -> int:
    """Return the least that the machine, and each control group around this process, has left."""
    rooms = [int(psutil.virtual_memory().available)]
    for folder, version in _groups(MEMBERSHIP, GROUPS):
        with suppress(OSError, ValueError):  # it has no limit, but "max"
            if (limit := int((folder / version.limit).read_bytes())) < _UNLIMITED:
                rooms.append(_room(folder, version, limit))
    return min(rooms)


@cache
def _groups(membership: Path, top: Path) -> list[tuple[Path, _Version]]:
    """A container may be told the host's name for its group, yet have that group at the top."""
    try:
        lines = membership.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    found = []
    for line in lines:
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or "memory" in controllers.split(","):
            version, group = _V1 if controllers else _V2, PurePosixPath(name.lstrip("/"))
            found += [(top / version.mount / up, version) for up in (group, *group.parents)]
    return [(folder, each) for folder, each in found if os.access(folder / each.limit, os.R_OK)]


def _room(folder: Path, version: _Version, limit: int) -> int:
    usage, cached = int((folder / version.usage).read_text()), 0
    with suppress(OSError):  # some sandboxes have only the two totals
        figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        cached = sum(int(figures.get(name, 0)) for name in version.caches)
    return max(limit - max(usage - cached, 0), 0)
