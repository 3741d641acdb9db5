"""Greedy generation: one call for each token, with the cache fed back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from onnxstep.errors import InputError
from onnxstep.inputs.matching import listed
from onnxstep.inputs.roles import Role, has_word
from onnxstep.inputs.shapes import fits
from onnxstep.model.graph import Model, ValueType
from onnxstep.model.program import ENCODER, MAIN, WITH_PAST
from onnxstep.ops.invoke import Invoke, Outputs
from onnxstep.programs import calling
from onnxstep.programs.calling import Port, Trail
from onnxstep.programs.carried import Carried
from onnxstep.programs.config import Config
from onnxstep.programs.decoder import SOURCE, Decoder, Text, padded
from onnxstep.programs.options import Calls
from onnxstep.programs.source import SourceText
from onnxstep.programs.starts import Sizes, start_of, time_axis
from onnxstep.programs.state import Pairs, given_pairs, state_pairs
from onnxstep.programs.text import Vocabulary
from onnxstep.tensors import dtypes
from onnxstep.tensors.values import Tensor, Value, describe
from onnxstep.wording import counted

INT64 = np.dtype(np.int64)


class Choice(NamedTuple):
    """What one call made of each text in the batch."""

    tokens: Tensor
    logits: Tensor  # those that it chose by: batch × vocabulary


def candidates(logits: Tensor, count: int) -> list[tuple[int, float]]:
    """Return the best tokens of one text, each with its probability."""
    scores = dtypes.widen(logits).astype(np.float64)
    with np.errstate(all="ignore"):
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
    best = np.argpartition(-scores, count)[:count] if count < len(scores) else range(len(scores))
    return [(int(n), float(chances[n])) for n in sorted(best, key=lambda n: (-scores[n], n))]


class _Turn(NamedTuple):
    number: int
    ids: Carried  # of the whole text so far
    mask: Carried  # which also covers a cache that was given
    fixed: Mapping[str, Value]  # what every call is given
    state: Mapping[str, Carried]
    trail: Trail[Choice] | None = None
    ended: Tensor | bool = False


class Generation:
    op = "Generate"

    def __init__(self, parts: Mapping[str, Model], calls: Calls, config: Config) -> None:
        self.parts, self.calls, self.config = parts, calls, config
        self.most = calls.generate or 1
        models = {name: part for name, part in parts.items() if name != ENCODER}
        outputs = [name for part in parts.values() for name in part.graph.outputs]
        inputs = [name for part in models.values() for name in part.graph.required_inputs]
        given = given_pairs(calls.carry, outputs, inputs)
        self.decoders = {name: Decoder(part, config, given) for name, part in models.items()}
        self.first = self.decoders[MAIN]
        self.later = self.decoders.get(WITH_PAST, self.first)
        # For each part, the outputs that the later calls read.
        self.pairs: dict[str, Pairs] = {
            name: state_pairs(part.graph, self.later.graph, self.later.rest, given)
            for name, part in parts.items()
        }
        # The caches that the first decoder takes itself, and that start empty.
        self.own_pairs = state_pairs(self.first.graph, self.first.graph, self.first.rest, given)
        self._logits = {n: each.logits(config, self.pairs[n]) for n, each in self.decoders.items()}
        self.has_cache = bool(self.pairs[MAIN]) and not calls.uncached
        self._check_caches()
        carried = {*self.own_pairs, *self.pairs[MAIN]}
        self.source = SourceText(parts.get(ENCODER), self.decoders, carried, self.pairs)
        self.ids, self.mask, self.ports = self._ports()
        self.tokens = "new_tokens" if "tokens" in self.ports else "tokens"
        logits = self.first.graph.type_of(self._logits[MAIN]).dtype
        self.outputs = {
            self.tokens: ValueType("tensor", INT64, ("batch", "calls")),
            "logits": ValueType("tensor", logits, ("batch", "calls", "vocabulary")),
        }

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.parts[MAIN], self.calls.tokenizer, self.config.ends)

    def logits_of(self, part: str) -> str:
        return self._logits[part]

    def check(self, inputs: Mapping[str, Value]) -> list[str]:
        text = self.prompt(inputs)
        self._first_state(inputs, len(text.ids))
        if self.ids in inputs:
            return []
        start = " ".join(self.vocabulary.label(token) for token in text.ids[0])
        return [f"The decoder starts from {start}. For other tokens, give -i {self.ids}=IDS."]

    def advice(self, missing: Sequence[str]) -> str:
        if any(has_word(name, SOURCE) for name in missing):
            return " Name the model that makes it with --encoder."
        return " For a prompt, give --text." if self.ids in missing else ""

    def prompt(self, given: Mapping[str, Value]) -> Text:
        """Return what call 0 reads, or refuse it."""
        ids = np.atleast_2d(given[self.ids] if self.ids in given else self._start(given))
        if ids.ndim != 2 or not ids.size:
            raise InputError(f"Input '{self.ids}' needs rows of tokens, not {describe(ids)}.")
        mask = np.atleast_2d(given.get(self.mask, np.ones_like(ids))) != 0
        total = self._given_positions(given, len(ids)) + ids.shape[1]
        if mask.shape not in (ids.shape, (len(ids), total)) or not mask.any(axis=1).all():
            raise InputError(
                f"Input '{self.mask}' must be {len(ids)}×{total}, with a token in each row."
            )
        mask = np.pad(mask, [(0, 0), (total - mask.shape[1], 0)], constant_values=True)
        text = padded(Text(ids.astype(INT64), mask.astype(INT64)), self.first.pads_right)
        self._check_prompt(text)
        return text

    def start(self, values: Sequence[Value]) -> Invoke:
        given = calling.given_values(self.ports, values)
        text = self.prompt(given)
        fixed = self.source.for_decoders(given, values[len(self.ports) :])
        state = {name: Carried(x) for name, x in self._first_state(given, len(text.ids)).items()}
        return self._call(_Turn(0, Carried(text.ids), Carried(text.mask), fixed, state))

    def _call(self, turn: _Turn) -> Invoke:
        part = WITH_PAST if turn.number and WITH_PAST in self.decoders else MAIN
        decoder, text = self.decoders[part], Text(turn.ids.value, turn.mask.value)
        if turn.number and self.has_cache:
            text = Text(text.ids[:, -1:].copy(), text.mask)
        text = padded(text, decoder.pads_right)
        known = {**turn.fixed, **{name: each.value for name, each in turn.state.items()}}
        feed = {name: known[name] for name in decoder.rest} | decoder.feed(text)
        if turn.number == 1:
            self._check_fit(decoder, feed)
        # Where each text's last real token is among the new ones.
        last = text.ids.shape[1] - 1 - text.mask[:, ::-1].argmax(axis=1)
        call = calling.invoke(part, decoder.graph, feed, partial(self._resume, turn, part, last))
        return call._replace(iteration=turn.number, earlier=turn.trail)

    def _resume(self, turn: _Turn, part: str, last: Tensor, results: Outputs) -> Outputs | Invoke:
        """After the model's outputs come the tokens that an edit forces, or None."""
        made = dict(zip(self.decoders[part].graph.outputs, results, strict=False))
        logits = used_logits(made[self._logits[part]], last, self._logits[part])
        tokens = dtypes.widen(logits).argmax(axis=1)
        if (forced := results[-1]) is not None:
            tokens = np.where(forced < 0, tokens, forced)
        tokens = np.where(turn.ended, turn.ids.value[:, -1], tokens).astype(INT64)
        trail = Trail(Choice(tokens, logits), turn.trail)
        ended = turn.ended | np.isin(tokens, self.config.ends)
        if turn.number + 1 == self.most or ended.all():
            columns = zip(*calling.in_order(trail), strict=True)
            return calling.read_only(*(np.stack(each, axis=1) for each in columns))
        ids, mask = (
            old.followed_by(np.column_stack([old.value, new]))
            for old, new in ((turn.ids, tokens), (turn.mask, np.ones_like(tokens)))
        )
        state = self._next_state(turn, part, made) if self.has_cache else turn.state
        return self._call(_Turn(turn.number + 1, ids, mask, turn.fixed, state, trail, ended))

    def _next_state(self, turn: _Turn, part: str, made: Mapping[str, Value]) -> dict[str, Carried]:
        state = dict(turn.state)
        for name, output in self.pairs[part].items():
            # Cross-attention's cache is made once. A merged model returns a dummy after that.
            if turn.number and has_word(name, SOURCE):
                continue
            value = made[output]
            if self.decoders[part] is not self.later:
                value = calling.as_declared(value, self.later.graph.type_of(name))
            state[name] = state.get(name, Carried(None)).followed_by(value)
        return state

    def _start(self, given: Mapping[str, Value]) -> Tensor:
        if not self.config.start:
            raise InputError(
                f"The decoder's first token is unknown. Give it with -i {self.ids}=ID, or put a "
                "config.json with decoder_start_token_id beside the model."
            )
        return np.tile(self.config.start, (self.source.batch(given), 1))

    def _sizes(self, batch: int) -> Sizes:
        declared = self.first.purposes[self.first.ids].tensor.shape or ()
        symbols = {size: batch for size in declared[:-1] if isinstance(size, str)}
        return Sizes(batch, symbols, self.config.heads, self.config.head_size)

    def _first_state(self, given: Mapping[str, Value], batch: int) -> dict[str, Value]:
        sizes, purposes = self._sizes(batch), self.first.purposes
        return {
            name: given[name] if name in given else start_of(purposes[name], sizes, grows=True)
            for name in self.own_pairs
        }

    def _given_positions(self, given: Mapping[str, Value], batch: int) -> int:
        """Return the length of a cache that the user starts from."""
        for name in self.own_pairs:
            if name in given and not has_word(name, SOURCE):
                axis = time_axis(self.first.purposes[name], self._sizes(batch))
                if axis is not None:
                    return int(given[name].shape[axis])
        return 0

    def _check_prompt(self, text: Text) -> None:
        first, length = self.first, text.ids.shape[1]
        name, rows = first.ids, first.purposes[first.ids].table_size
        if rows and not (-rows <= text.ids.min() and text.ids.max() < rows):
            raise InputError(
                f"Input '{self.ids}' holds ids beyond the model's {rows:,} tokens. "
                "If it comes from text, name the model's own tokenizer with --tokenizer."
            )
        if not text.mask.all() and not all(x.takes_padding for x in self.decoders.values()):
            raise InputError(
                f"The rows of '{self.ids}' differ in length, and the model takes no mask and "
                "positions to make up for padding. Give one --text at a time."
            )
        if first.length and self.has_cache and length != first.length:
            raise InputError(
                f"Input '{name}' takes {counted(first.length, 'token')}, and the prompt has "
                f"{length}. Give the model that reads prompts as MODEL, and this as --with-past."
            )
        if first.length and not self.has_cache and length + self.most - 1 > first.length:
            raise InputError(
                f"Input '{name}' takes {counted(first.length, 'token')}, and the prompt has "
                f"{length}. That leaves room for --generate {max(first.length - length + 1, 0)}."
            )

    def _check_caches(self) -> None:
        if self.later is not self.first and not self.has_cache:
            raise InputError(
                f"No output of {self.first.model.name} is known to feed an input of "
                f"{self.later.model.name}. Pair them with --carry OUTPUT=INPUT. The model that "
                "reads the prompt is MODEL, and the one for later tokens is --with-past."
            )
        encoded = self.pairs.get(ENCODER, {})
        for decoder, fed in ((self.first, self.own_pairs), (self.later, self.pairs[MAIN])):
            loose = [
                name
                for name in decoder.rest
                if decoder.purposes[name].role == Role.CACHE and name not in {*fed, *encoded}
            ]
            if loose:
                cure = "Name it with --carry OUTPUT=INPUT"
                if has_word(loose[0], SOURCE):
                    cure = "Give the first decoder as MODEL, and this one as --with-past"
                raise InputError(
                    f"No output is known to feed the cache {listed(loose, most=2)} of "
                    f"{decoder.model.name}. {cure}."
                )

    def _check_fit(self, decoder: Decoder, feed: Mapping[str, Value]) -> None:
        for name, value in feed.items():
            wanted = decoder.graph.type_of(name)
            if isinstance(value, np.ndarray) and not fits(value.shape, wanted.shape or value.shape):
                raise InputError(
                    f"Call 1 would give {describe(value)} to input '{name}' of "
                    f"{decoder.model.name}, which takes {wanted}. Name a model for the later "
                    "tokens with --with-past, or the right output with --carry."
                )

    def _ports(self) -> tuple[str, str, dict[str, Port]]:
        """Return the names of the decoder's ids and mask among the program's inputs, and all."""
        first, ports = self.first, dict(self.source.ports)
        ids, mask = first.ids, next(iter(first.named(Role.MASK)), "attention_mask")
        if self.source.is_apart and not first.has_source:
            ids, mask = f"decoder_{ids}", f"decoder_{mask}"
        elif mask in ports:
            mask = f"decoder_{mask}"
        declared = first.purposes[first.ids]
        rows = (declared.tensor.shape or ())[:-1][:1] or ("batch",)
        tokens = ValueType("tensor", declared.dtype, (*rows, "prompt_length"))
        own = {
            ids: Port(first.model, first.ids, tokens, self.source.is_apart),
            mask: Port(None, mask, replace(tokens, dtype=INT64, shape=(*rows, None)), True),
        }
        caches = {name: Port.of(first.model, name, is_optional=True) for name in self.own_pairs}
        return ids, mask, (ports | own if self.source.is_apart else own | ports) | caches


def used_logits(logits: Value, last: Tensor, name: str) -> Tensor:
    """Return the logits of each text's last token. Some models return no others."""
    batch = len(last)
    if not isinstance(logits, np.ndarray) or logits.ndim not in (1, 2, 3) or not logits.size:
        raise InputError(f"The output '{name}' is {describe(logits)}, which is no logits.")
    rows = logits.reshape(batch, -1, logits.shape[-1])
    return np.asarray(rows[np.arange(batch), np.minimum(last, rows.shape[1] - 1)])
