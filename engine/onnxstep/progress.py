"""How long work reports where it is."""

from collections.abc import Callable

# Called often with the stage in words, the parts done, and their total if it is known. It cancels
# the work by raising, so whatever the work holds is released in `finally` or `with`.
Progress = Callable[[str, int, int | None], None]
# Called after every node, so that the work can be cancelled there.
Beat = Callable[[], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    pass


class Headlined:
    """Progress that puts a finding before every later stage, once there is one."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self.headline = progress, ""

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        self._progress(f"{self.headline} {stage}".lstrip(), done, total)


class Within:
    """Progress of one part of some work, which says so after every stage."""

    def __init__(self, whole: Progress, where: str) -> None:
        self.whole, self._where = whole, where

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        self.whole(f"{stage}, in {self._where}", done, total)
