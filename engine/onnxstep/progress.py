"""How long work reports where it is."""

from collections.abc import Callable

# Called often with the stage in words, the parts done, and their total if it is known. It cancels
# the work by raising, so whatever the work holds is released in `finally` or `with`.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    pass
