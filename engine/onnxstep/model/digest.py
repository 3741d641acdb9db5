"""A fingerprint of a model's contents."""

import hashlib

from onnxstep.model.export import model_to_proto
from onnxstep.model.graph import Model
from onnxstep.model.parsing import encode
from onnxstep.model.program import Program
from onnxstep.model.storage import Blob

_CHUNK = 1 << 20


def digest(model: Model) -> str:
    """Return the SHA-256 of the model's file, followed by its external data in order of use.

    It describes what was opened, whatever `dataclasses.replace` has changed since.
    """
    if digest not in model.derived:
        hasher = hashlib.sha256()
        for source in _sources(model):
            with source.open() as stream:
                while chunk := stream.read(_CHUNK):
                    hasher.update(chunk)
        model.derived[digest] = hasher.hexdigest()
    return str(model.derived[digest])


def _sources(model: Model) -> list[Blob]:
    if isinstance(model, Program):
        return [source for part in model.parts.values() for source in _sources(part)]
    if model.storage is None:
        return [Blob(encode(model_to_proto(model)))]
    present = [file for file in model.storage.external.values() if file.exists]
    model.check_unchanged()
    return [model.storage.origin, *present]
