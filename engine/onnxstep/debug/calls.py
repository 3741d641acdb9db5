"""What a session does with the calls of a program."""

from numbers import Integral
from typing import Any

import numpy as np

from onnxstep.debug.cursor import Cursor
from onnxstep.errors import Error
from onnxstep.execution.run import Run
from onnxstep.execution.scenario import Edit
from onnxstep.programs.progress import (
    call_end,
    calls_begun,
    choice_in,
    forcing,
    generated,
    generation_for,
    results_so_far,
)
from onnxstep.wording import counted


def current_call(cursor: Cursor) -> int | None:
    """Return the call that a cursor is in, or at the run's end the last."""
    run, position = cursor.main.run, cursor.main.position
    return run.call_at(position - 1 if position and run.is_end(position) else position).number


def calls_done(cursor: Cursor) -> int:
    """Return how many calls have run their last node before a cursor."""
    main, number = cursor.main, current_call(cursor)
    return 0 if number is None else number + (not main.upcoming and main.call.depth <= main.floor)


def ends_call(run: Run, tick: int, number: int) -> bool:
    call = run.history.calls[tick]
    return call.is_model and call.iteration == number and not run.upcoming(tick + 1)


def check_number(number: object) -> None:
    if not isinstance(number, Integral) or int(number) < 0:
        raise Error(f"Calls are numbered from 0, so there is no call {number!r}.")


def text_so_far(cursor: Cursor) -> dict[str, Any]:
    run = cursor.main.run
    script = generation_for(run.model, "The text so far")
    columns = [choice.tokens for choice in results_so_far(run)[: calls_done(cursor)]]
    batch = len(script.prompt(run.scenario.inputs).ids)
    return generated(script, np.array(columns, np.int64).reshape(-1, batch).T)


def forced_token(run: Run, token: int | str, number: int, row: int) -> Edit:
    script = generation_for(run.model, "Forcing a token")
    check_number(number)
    chosen = script.vocabulary.token(token)
    if (choice := choice_in(run, number)) is None:
        raise Error(
            f"Call {number} chooses no token: the run has {counted(calls_begun(run), 'call')}."
        )
    batch, size = choice.logits.shape
    if chosen >= size:
        raise Error(f"The model has {size:,} tokens, so there is no token {chosen:,}.")
    if row not in range(batch):
        raise Error(f"The batch has {counted(batch, 'text')}, so there is no row {row!r}.")
    free = forcing(run.model, number, np.full(batch, -1))
    earlier = [edit for edit in run.scenario.edits if edit.tensor == free.tensor]
    tokens = [free, *earlier][-1].value.copy()
    tokens[row] = chosen
    text = script.vocabulary.label(chosen) + f" in row {row}" * (batch > 1)
    return forcing(run.model, number, tokens, text)


def at_call_ends(cursor: Cursor, first: int = 0) -> list[Cursor]:
    """Return a cursor at the end of each call that is done, from `first` on."""
    run = cursor.main.run
    return [Cursor(run, call_end(run, number)) for number in range(first, calls_done(cursor))]
