"""Which outputs are fed back into which inputs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from onnxstep.errors import InputError, suggestion
from onnxstep.inputs.matching import listed
from onnxstep.inputs.roles import RECURRENT, has_word
from onnxstep.inputs.shapes import fixed_size
from onnxstep.model.graph import Graph, Node, ValueType
from onnxstep.programs.options import Carry
from onnxstep.tensors.dtypes import is_float

Pairs = dict[str, str]  # the output that each input is fed from

_STATE = "past|caches?|cached|kv|states?|hidden|cell|mems?|memory|buf|buffers?|context|history"
_STATE += "|prev|previous|[hc]x?"
_ONWARD = "present|new|next|updated"
_DIRECTION = {*_ONWARD.split("|"), "past", "prev", "previous", "old", "initial", "init", "final"}
_DIRECTION |= {"in", "input", "out", "output", "n", "r", "y"}
_SAME_WORD = {"hn": "h", "hx": "h", "hy": "h", "cn": "c", "cx": "c", "cy": "c", "states": "state"}

# For an operator's output, the input whose state it goes on from.
_CONTINUES = {
    **{(op, 1): 5 for op in RECURRENT},
    ("LSTM", 2): 6,
    ("Attention", 1): 4,
    ("Attention", 2): 5,
    ("GroupQueryAttention", 1): 3,
    ("GroupQueryAttention", 2): 4,
    ("MultiHeadAttention", 1): 6,
    ("MultiHeadAttention", 2): 7,
}
_MOVES = {"Identity", "Cast", "Concat", "Slice", "Gather", "Split", "Squeeze", "Unsqueeze"}
_MOVES |= {"Reshape", "Transpose", "ScatterND", "ScatterElements", "TensorScatter"}


def is_state(name: str) -> bool:
    return has_word(name, _STATE)


def given_pairs(carry: Carry | None, outputs: Sequence[str], inputs: Sequence[str]) -> Pairs:
    """Read --carry. Names may hold "=" too, so the model's names decide where to split."""
    items = carry.items() if isinstance(carry, Mapping) else None
    texts = [carry] if isinstance(carry, str) else carry or ()
    pairs: Pairs = {}
    for output, name in items or (_split(str(text), outputs) for text in texts):
        if output in inputs and name in outputs and output not in outputs:
            raise InputError(f"--carry takes the output first: write --carry {name}={output}.")
        for kind, word, known in (("output", output, outputs), ("input", name, inputs)):
            if word not in known:
                hint = suggestion(str(word), known) or f" Its {kind}s are {listed(known)}."
                raise InputError(f"--carry names '{word}', which is no {kind} of the model.{hint}")
        if pairs.setdefault(name, output) != output:
            raise InputError(f"--carry gives input '{name}' two outputs. Choose one.")
    return pairs


def _split(text: str, outputs: Sequence[str]) -> tuple[str, str]:
    if "=" not in text:
        raise InputError(f"Write '{text}' as --carry OUTPUT=INPUT.")
    named = [name for name in outputs if text.startswith(f"{name}=")]
    output = max(named, key=len, default=text.partition("=")[0])
    return output, text[len(output) + 1 :]


def state_pairs(maker: Graph, reader: Graph, inputs: Collection[str], given: Pairs) -> Pairs:
    """Pair some of `reader`'s inputs with outputs of `maker`: as given, by name or by edges."""
    pairs = {name: output for name, output in given.items() if output in maker.outputs}

    def settle(claims: list[tuple[str, str]]) -> None:
        free = [
            (name, output)
            for name, output in claims
            if name not in pairs and name not in given and output not in pairs.values()
            if can_feed(maker.type_of(output), reader.type_of(name))
        ]
        names, outputs = [name for name, _ in free], [output for _, output in free]
        pairs.update(x for x in free if names.count(x[0]) == outputs.count(x[1]) == 1)

    for without_zero in (False, True):  # h0 goes with hn, but h_0 with new_h_0 if there is one
        stems = {output: _stem(output) for output in maker.outputs}
        settle(
            [
                (name, output)
                for name in inputs
                for stem in [_stem(name, without_zero)]
                for output in stems
                if stems[output] == stem and (is_state(name) or has_word(output, _ONWARD))
            ]
        )
    if maker is reader:
        rest = [output for output in maker.outputs if output not in pairs.values()]
        origins = [(output, *each) for output in rest for each in set(_origins((maker,), output))]
        settle(
            [(n, out) for out, n, is_sure in origins if n in inputs and (is_sure or is_state(n))]
        )
    return pairs


def can_feed(output: ValueType, declared: ValueType) -> bool:
    if output.dtype is not None and declared.dtype is not None:
        are_floats = is_float(output.dtype) and is_float(declared.dtype)
        if output.dtype != declared.dtype and not are_floats:
            return False
    if output.shape is None or declared.shape is None:
        return True
    sizes = zip(map(fixed_size, output.shape), map(fixed_size, declared.shape), strict=False)
    same = all(None in pair or pair[0] == pair[1] for pair in sizes)
    return same and len(output.shape) == len(declared.shape)


def _stem(name: str, without_zero: bool = False) -> tuple[str, ...]:
    """Return the words of a name that don't say which way its value goes."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower().replace("key_values", "")
    words = [_SAME_WORD.get(word, word) for word in re.findall(r"[a-z]+|\d+", spaced)]
    words = words[:-1] if without_zero and words[-1:] == ["0"] else words
    return tuple(sorted(word for word in words if word not in _DIRECTION))


def _origins(scopes: tuple[Graph, ...], name: str) -> Iterator[tuple[str, bool]]:
    """Yield the inputs that a value only extends or moves, and whether an operator says so."""
    is_sure, seen = False, set()
    while node := _maker(scopes, name):
        if node in seen:
            return
        seen.add(node)
        slot = node.outputs.index(name)
        for branch in node.subgraphs.values() if node.op == "If" else ():
            for inner in branch.outputs[slot : slot + 1]:
                yield from _origins((branch, *scopes), inner)
        place = _CONTINUES.get((node.op, slot), 0 if node.op in _MOVES else len(node.inputs))
        if place >= len(node.inputs):
            return
        name, is_sure = node.inputs[place], is_sure or place > 0
    yield name, is_sure


def _maker(scopes: tuple[Graph, ...], name: str) -> Node | None:
    return next((graph.producers[name] for graph in scopes if name in graph.producers), None)


def pairs_note(pairs: Pairs) -> list[str]:
    said = [f"'{output}' to '{name}'" for name, output in pairs.items()]
    more = f", and {len(said) - 2:,} more" if len(said) > 3 else ""
    return [f"Each call hands on {', '.join(said[:2] if more else said)}{more}."] if said else []
