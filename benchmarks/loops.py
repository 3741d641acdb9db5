"""Plain onnxruntime loops, as people write them for themselves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def session_of(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def call(session: Any, known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    feed = {each.name: known[each.name] for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def greedy(
    session: Any,
    prompt: Sequence[int],
    count: int,
    heads: tuple[int, int] = (0, 0),  # of the cache: how many, and their size
    fixed: Mapping[str, np.ndarray] | None = None,
    end: int | None = None,
) -> list[int]:
    """Return the new tokens. A model that takes no cache is given the whole text."""
    pasts = [each.name for each in session.get_inputs() if each.name.startswith("past_key_values")]
    cache = dict.fromkeys(pasts, np.zeros((1, heads[0], 0, heads[1]), np.float32))
    tokens = list(prompt)
    for number in range(count):
        first = len(tokens) - 1 if pasts and number else 0
        text = {
            "input_ids": np.array([tokens[first:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(first, len(tokens))[None],
        }
        made = call(session, {**text, **cache, **(fixed or {})})
        cache = {name: made[name.replace("past_key_values", "present")] for name in pasts}
        tokens.append(int(made["logits"][0, -1].argmax()))
        if tokens[-1] == end:
            break
    return tokens[len(prompt) :]
