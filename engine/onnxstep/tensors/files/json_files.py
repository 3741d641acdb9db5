"""Reads JSON: nested lists, an object of them, a server's request, and Polygraphy's files."""

import base64
import json
import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnxstep.tensors import proto
from onnxstep.tensors.files.entries import Entry
from onnxstep.tensors.files.failures import FormatError
from onnxstep.tensors.files.literals import parse_literal, to_value
from onnxstep.tensors.files.numpy_files import array_from_bytes
from onnxstep.tensors.values import Value, shape_text


def json_entries(path: Path, text: str) -> list[Entry]:
    document, skipped = _first_run(parse_document(text))
    note = f"'{path}' holds {skipped + 1} runs. The first one is used." if skipped else None
    named = _by_name(document)
    return [
        Entry(path, name, "array" if _is_packed(item) else "numbers", partial(_value, item), note)
        for name, item in (named.items() if named else [(None, document)])
    ]


def parse_document(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except RecursionError:
        raise FormatError("its JSON is nested too deeply") from None
    except json.JSONDecodeError as error:
        if "{" not in text:
            return parse_literal(text)
        is_cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "is truncated" if is_cut else f"is not valid ({error.msg})"
        raise FormatError(
            f"its JSON {cause} at line {error.lineno}, column {error.colno}"
        ) from None
    except ValueError:
        raise FormatError("it holds a number that is too long") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise FormatError(f"it has two entries named '{name}'")
    return result


def _first_run(document: Any) -> tuple[Any, int]:
    """Polygraphy saves a list of feeds, or of runners that each have a list of results."""
    match document:
        case {"polygraphy_class": "RunResults", "lst": [*runners]}:
            results = [result for runner in runners for result in _results_of(runner)]
            if not results:
                raise FormatError("it holds no results")
            return _first_run(results[0])[0], len(results) - 1
        case {"polygraphy_class": "IterationResult", "outputs": dict(outputs)}:
            return outputs, 0
        case [dict(first), *others] if not others or any(map(_is_packed, first.values())):
            return first, len(others)
    return document, 0


def _results_of(runner: Any) -> list[Any]:
    match runner:
        case [str(), list(results)]:
            return results
    raise FormatError("its list of Polygraphy results is damaged")


def _by_name(document: Any) -> dict[str, Any] | None:
    if _is_packed(document) or _shaped(document):
        return None
    match document:
        case {"inputs": [{"name": _}, *_] as tensors} | {"outputs": [{"name": _}, *_] as tensors}:
            return _by_name(tensors)
        case {"inputs": dict(named)} if not _is_packed(named) and not _shaped(named):
            return named
        case {"instances": [dict(), *_] as records}:
            return _by_name(records)
        case [dict(), *_] if all(_shaped(item) and "name" in item for item in document):
            return _object([(str(item["name"]), item) for item in document])
        case [dict(first), *_] if all(_has_keys(item, first) for item in document):
            return {name: [record[name] for record in document] for name in first}
    return document if isinstance(document, dict) else None


def _has_keys(record: Any, first: dict[str, Any]) -> bool:
    return isinstance(record, dict) and record.keys() == first.keys()


def _is_packed(item: Any) -> bool:
    return isinstance(item, dict) and "polygraphy_class" in item


def _shaped(item: Any) -> tuple[Any, list[int]] | None:
    """Return the values and shape of a tensor as Triton, KServe and onnxruntime-web write it."""
    match item:
        case {"data": list(data), "shape": [*dims]} | {"data": list(data), "dims": [*dims]}:
            is_tensor = len(item) > 2 or math.prod(_sizes(dims)) == len(data)
            return (data, dims) if is_tensor and _sizes(dims) == dims else None
    return None


def _sizes(dims: list[Any]) -> list[int]:
    return [size for size in dims[: proto.MAX_RANK] if type(size) is int]


def _value(item: Any) -> Value:
    if _is_packed(item):
        return _unpack(item)
    if (shaped := _shaped(item)) is None:
        return to_value(item)
    values, shape = to_value(shaped[0]), proto.checked_shape(shaped[1])
    if not isinstance(values, np.ndarray) or values.size != math.prod(shape):
        raise FormatError(f"its values don't fill its shape, {shape_text(shape)}")
    return values.reshape(shape)


def _unpack(item: dict[str, Any]) -> Value:
    match item:
        case {"values": dict(inner)}:
            return _unpack(inner)
        case {"array": str(text)}:
            # Early versions of Polygraphy wrote an .npz archive as Latin-1.
            try:
                data = text.encode("latin-1") if text.startswith("PK") else base64.b64decode(text)
            except ValueError:
                raise FormatError("its encoded array is damaged") from None
            return array_from_bytes(data)
        case {"tensor": _}:
            raise FormatError(
                "it is a PyTorch pickle, which could run code if read. Save NumPy arrays instead"
            )
    raise FormatError("it is a Polygraphy object that holds no array")
