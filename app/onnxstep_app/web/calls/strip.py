"""The second timeline, above the graph: a strip of tokens, or a waveform with its chunks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np
from dash import html

from onnxstep.comparison import CallsResult
from onnxstep.present import calls as words
from onnxstep.programs import Choice, Generation, Stream, candidates, script_of
from onnxstep.tensors import Tensor, Value, describe, widen
from onnxstep.wording import percent, printable, rounded
from onnxstep_app.web import parts
from onnxstep_app.web.calls.progress import calls_compared, calls_made, text_row
from onnxstep_app.web.controls import Children, aria, data, does, icon_button, link, shows
from onnxstep_app.web.page import Page

# So many calls are shown at a time, since each is a component that every step sends.
MOST_TOKENS, MOST_CHUNKS = 48, 160
PROMPT_TOKENS, CANDIDATES, WAVE_POINTS = 8, 4, 640
# The drift's colour runs from the one to the other.
GOOD_DB, BAD_DB = 60, 0


@parts.live("calls")
def strip(page: Page) -> html.Section | None:
    if (script := script_of(page.model)) is None or not page.feed.values:
        return None
    made, other, at = calls_made(page), calls_compared(page), page.session.call
    key = (page.run, len(made), id(other), at, page.view.get("text_row"))
    return page.workspace.cached("strip", key, lambda: _strip(page, script, made, other, at))


def _strip(
    page: Page,
    script: Generation | Stream,
    made: Sequence[Any],
    other: CallsResult | None,
    at: int | None,
) -> html.Section:
    if isinstance(script, Generation):
        cells, facts = _tokens(page, script, made, other, at)
    else:
        cells, facts = _chunks(page, script, other, at), _results(made, at)
    row = other.rows[at] if other and at is not None and at < len(other.rows) else None
    line: list[Children] = [
        icon_button("back", "Back a call ([)", **does("step_call_back")),
        icon_button("step", "Finish a call (])", **does("step_call")),
        html.Strong("Before the calls" if at is None else f"Call {at}", id="call"),
        *facts,
        html.Span(link("Set up…", **shows(dialog="calls")), className="set-up"),
        row and html.Span(words.drift(row), className=f"drift-figures {'parts' * row.parts}"),
    ]
    children = [cells, html.Div(line, className="call-facts")]
    return html.Section(children, className="calls", **aria(label="Calls"))


def _tokens(
    page: Page,
    script: Generation,
    made: Sequence[Choice],
    other: CallsResult | None,
    at: int | None,
) -> tuple[html.Div, list[Children]]:
    prompt, vocabulary = script.prompt(page.run.scenario.inputs), script.vocabulary
    row = text_row(page, len(prompt.ids))
    known = other.generation if other and other.generation else {}
    ours = known["tokens"][row] if known else [int(each.tokens[row]) for each in made]
    theirs = known["their_tokens"][row] if known else []
    is_over = bool(known) or page.run.is_end(len(page.run.history))

    def piece(token: int) -> str:
        return printable(vocabulary.piece(token)) or f"#{token}"

    def cell(number: int) -> html.Button:
        if number >= len(ours):
            return _cell(number, "·", at, other, "is-ahead")
        differs = number < len(theirs) and other is not None and other.rows[number].parts
        below = differs and theirs[number] != ours[number] and html.Small(piece(theirs[number]))
        return _cell(number, [html.Span(piece(ours[number])), below], at, other)

    shown = _window(at, len(ours) if is_over else script.most, MOST_TOKENS)
    given = prompt.ids[row][prompt.mask[row, prompt.past :] != 0].tolist()
    start = "…" * (len(given) > PROMPT_TOKENS) + "".join(map(piece, given[-PROMPT_TOKENS:]))
    cells = [not shown.start and html.Span(start, className="prompt"), *map(cell, shown)]
    total = len(ours) if is_over else script.most
    facts = [*_rows(len(prompt.ids), row)]
    if at is not None and at < len(made):
        facts += [
            _candidate(piece(token), chance, token, at, row, token == made[at].tokens[row])
            for token, chance in candidates(made[at].logits[row], CANDIDATES)
        ]
        facts.append(link("Force another…", **shows(dialog="force")))
    return html.Div(_paged(cells, shown, total), className="call-cells tokens"), facts


def _candidate(
    text: str, chance: float, token: int, call: int, row: int, is_chosen: bool
) -> html.Button:
    return html.Button(
        [html.Span(text), html.Small(percent(chance) if math.isfinite(chance) else "NaN")],
        className="candidate",
        title=f"Token {token}{'' if is_chosen else '. Click to force it'}",
        **aria(pressed=bool(is_chosen)),
        **({} if is_chosen else does("force_token", token=token, call=call, row=row)),
    )


def _rows(batch: int, row: int) -> list[html.Button]:
    return [link(f"Text {row + 1} of {batch}", **shows(text_row=(row + 1) % batch))] * (batch > 1)


def _chunks(page: Page, script: Stream, other: CallsResult | None, at: int | None) -> html.Div:
    inputs = page.run.scenario.inputs
    total = script.count(inputs)
    shown = _window(at, total, MOST_CHUNKS)
    cells: list[Children] = [_cell(number, None, at, other) for number in shown]
    if script.input is not None:
        signal = inputs[script.input][..., shown.start * script.chunk : shown.stop * script.chunk]
        picture = _waveform(signal, len(shown) * script.chunk)
        cells.insert(0, html.Img(src=picture, alt="", className="waveform"))
    chunks = html.Div(cells, className="chunks")
    return html.Div(_paged([chunks], shown, total), className="call-cells")


def _waveform(signal: Tensor, length: int) -> str:
    """Return a picture of the lowest and highest value in each stretch of the last axis."""
    if signal.dtype.kind not in "fiuV" or not signal.size:
        return "data:,"
    rows = np.nan_to_num(
        widen(signal).reshape(-1, signal.shape[-1]).astype(float), posinf=0, neginf=0
    )
    starts = np.unique(np.linspace(0, rows.shape[1] - 1, WAVE_POINTS).astype(int))
    highs, lows = np.maximum.reduceat(rows.max(0), starts), np.minimum.reduceat(rows.min(0), starts)
    scale = 48 / (max(highs.max(), -lows.min()) or 1)
    edges = zip([*starts, *starts[::-1]], [*highs, *lows[::-1]], strict=True)
    points = " ".join(f"{1000 * x / length:.1f},{50 - scale * y:.0f}" for x, y in edges)
    drawing = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1000 100" preserveAspectRatio="none">'
        f'<polygon points="{points}" fill="#8791a5" stroke="#8791a5" '
        'vector-effect="non-scaling-stroke"/></svg>'
    )
    return f"data:image/svg+xml,{quote(drawing)}"


def _results(made: Sequence[Mapping[str, Value]], at: int | None) -> list[Children]:
    def text(value: Value) -> str:
        is_number = isinstance(value, np.ndarray) and value.size == 1 and not value.dtype.hasobject
        return rounded(widen(value).item(), 3) if is_number else describe(value)

    results = list(made[at].items())[:3] if at is not None and at < len(made) else []
    return [html.Span(f"{name} = {text(x)}", className="clipped mono") for name, x in results]


def _cell(
    number: int, content: Children, at: int | None, other: CallsResult | None, kind: str = ""
) -> html.Button:
    row = other.rows[number] if other and number < len(other.rows) else None
    drift = min(max((GOOD_DB - row.sqnr_db) / (GOOD_DB - BAD_DB), 0), 1) if row else 0
    return html.Button(
        content,
        className=f"call-cell {kind} {'parts' * bool(row and row.parts)}",
        title=f"Call {number}" + (f". {words.drift(row)}" if row else ""),
        style={"--drift": f"{drift:.2f}"} if drift else None,
        tabIndex=0 if number == (at or 0) else -1,
        **(aria(current="step") if number == at else {}),
        **data(call=number),
        **does("seek_call", number=number),
    )


def _window(at: int | None, total: int, most: int) -> range:
    """It moves by half its length, so that it holds still for many steps."""
    start = max(((at or 0) - most // 4) // (most // 2), 0) * (most // 2)
    start = max(min(start, total - most), 0)
    return range(start, min(start + most, total))


def _paged(cells: list[Children], shown: range, total: int) -> list[Children]:
    def more(count: int, number: int) -> Children:
        return count > 0 and link(f"{count:,} more", **does("seek_call", number=number))

    return [more(shown.start, shown.start - 1), *cells, more(total - shown.stop, shown.stop)]
