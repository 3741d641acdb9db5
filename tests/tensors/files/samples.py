"""The bytes of tensor files, made without our own writers."""

import base64
import io
import json
import struct

import numpy as np
from onnx import numpy_helper

from onnxstep.tensors.files.writers import writing_npz

_SAFETENSORS_TYPES = {"float32": "F32", "int64": "I64", "bfloat16": "BF16"}


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def npz(**arrays):
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def pb(array, name=None):
    return numpy_helper.from_array(array, name).SerializeToString()


def safetensors(**arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, x in arrays.items():
        span = [len(data), len(data) + x.nbytes]
        kind = _SAFETENSORS_TYPES[x.dtype.name]
        header[name] = {"dtype": kind, "shape": x.shape, "data_offsets": span}
        data += x.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def packed(array):
    return {"array": base64.b64encode(npy(array)).decode(), "polygraphy_class": "ndarray"}


def polygraphy(**arrays):
    return json.dumps([{name: packed(x) for name, x in arrays.items()}]).encode()


def polygraphy_results(**arrays):
    lazy = {n: {"values": packed(x), "polygraphy_class": "LazyArray"} for n, x in arrays.items()}
    result = {"outputs": lazy, "runtime": 0.1, "polygraphy_class": "IterationResult"}
    return json.dumps({"lst": [["ort", [result]]], "polygraphy_class": "RunResults"}).encode()


def wav(data, encoding, width, channels=1):
    frame = width * channels
    about = struct.pack("<HHIIHH", encoding, channels, 8000, 8000 * frame, frame, 8 * width)
    chunks = [(b"LIST", b"odd"), (b"fmt ", about), (b"data", data)]
    body = b"".join(n + struct.pack("<I", len(c)) + c + bytes(len(c) % 2) for n, c in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def one_of_each():
    """Return a small valid file of every format that we parse, by a name for it."""
    x = np.arange(8, dtype=np.float32).reshape(2, 4) / 4
    request = {"inputs": [{"name": "x", "shape": [2, 4], "data": x.ravel().tolist()}]}
    return {
        "a.npy": npy(x),
        "strings.npy": npy(np.array(["a", "é"])),
        "a.npz": npz(x=x, y=x),
        "a.pb": pb(x, "x"),
        "list.pb": numpy_helper.from_list([x, x]).SerializeToString(),
        "map.pb": numpy_helper.from_dict({1: x}).SerializeToString(),
        "a.safetensors": safetensors(x=x),
        "a.bin": x.tobytes(),
        "a.json": json.dumps({"x": x.tolist()}).encode(),
        "request.json": json.dumps(request).encode(),
        "feed.json": polygraphy(x=x),
        "results.json": polygraphy_results(x=x),
        "a.csv": b'Title\n\n,a,b,c,d\n0,1,"2.5",3,4\n1,5,6,7,8\n',
        "german.csv": "sep=;\r\nx;y\r\n1.000,5;−2\r\n".encode("utf-16"),
        "a.txt": str(x).encode(),
        "a.wav": wav(bytes(range(24)), 1, 3, 2),
    }


def save_npz(path, values):
    """Save as `onnxstep run -o` does."""
    with writing_npz(path, values) as writer:
        for name, value in values.items():
            writer.add(name, value)
