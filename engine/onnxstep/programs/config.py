"""What the settings beside a decoder say about it."""

from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple

from onnxstep.inputs.beside import settings_beside
from onnxstep.model.graph import Model


class Config(NamedTuple):
    ends: tuple[int, ...] = ()  # the tokens that end a text
    start: tuple[int, ...] = ()  # the tokens that a decoder starts from after an encoder
    heads: int | None = None  # of keys and values
    head_size: int | None = None
    names: Mapping[str, str] = {}  # genai's word for an input or output, and the model's name

    def filled_from(self, other: "Config") -> "Config":
        own: dict[str, Any] = {name: x for name, x in self._asdict().items() if x}
        return other._replace(**own)


def read_config(model: Model) -> Config:
    genai = _table(settings_beside(model, "genai_config.json"), "model")
    decoder, plain = _table(genai, "decoder"), settings_beside(model, "config.json")
    searched = settings_beside(model, "generation_config.json")
    tables = [genai, decoder, searched, plain, _table(plain, "text_config")]

    def numbers(*keys: str) -> tuple[int, ...]:
        found = (_whole_numbers(table.get(key)) for key in keys for table in tables)
        return next(filter(None, found), ())

    def number(*keys: str) -> int | None:
        return next(iter(numbers(*keys)), None)

    queries = ("num_attention_heads", "decoder_attention_heads", "num_heads", "n_head")
    width, heads = number("hidden_size", "d_model", "n_embd"), number(*queries)
    start = numbers("decoder_start_token_id") or _whole_numbers(genai.get("bos_token_id"))
    forced = max((tuple(_forced_tokens(table)) for table in (plain, searched)), key=len)
    names = {**_table(decoder, "inputs"), **_table(decoder, "outputs")}
    return Config(
        ends=numbers("eos_token_id"),
        start=start and start[:1] + forced,
        heads=number("num_key_value_heads", *queries),
        head_size=number("head_size", "head_dim", "d_kv") or (width and heads and width // heads),
        names={key: name for key, name in names.items() if isinstance(name, str)},
    )


def _table(settings: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return table if isinstance(table := settings.get(key), dict) else {}


def _whole_numbers(value: object) -> tuple[int, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(each for each in items if type(each) is int and 0 <= each < 2**63)


def _forced_tokens(settings: Mapping[str, Any]) -> Iterator[int]:
    """Yield the tokens that must follow the start, such as Whisper's language and task."""
    given = settings.get("forced_decoder_ids")
    pairs = map(_whole_numbers, given if isinstance(given, list) else [])
    by_place = {pair[0]: pair[1] for pair in pairs if len(pair) == 2}
    return (by_place[place] for place in takewhile(by_place.__contains__, count(1)))
