"""Says what a file is when it isn't an ONNX model, and what to do about it."""

import re
import stat
from pathlib import Path

from onnxstep.errors import ModelError, suggestion
from onnxstep.model.text_formats import is_text
from onnxstep.model.wire import MAX_NESTING, WireError
from onnxstep.tensors.decoding import glimpse

LFS_ADVICE = "Run `git lfs pull`, or download the file itself"
_AGAIN = "Copy, download or export it again"
_TORCH = "Export the model with torch.onnx.export"
_TF2ONNX = "Convert it with tf2onnx"
_ORIGINAL = "Open the .onnx file that it was made from"
_INPUT = "To use it as an input, give it with -i, after the model"
_UNPACK = "Unpack it, and open the .onnx file inside"
_WEIGHTS_ONLY = "Export the model that it belongs to as ONNX"

# How a file starts, what it then is, and the next step. The first match counts.
_BINARY_KINDS = [
    (rb"PK\x03\x04.*?(data\.pkl|constants\.pkl|archive_format)", "a PyTorch file", _TORCH),
    (rb"PK\x03\x04.{26}[^\0]*?\.npy", "a NumPy .npz archive", _INPUT),
    (rb"PK\x03\x04.*?keras_version", "a Keras model", _TF2ONNX),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x80\x02\x8a\x0al\xfc\x9cF", "a PyTorch checkpoint", _TORCH),
    (rb"\x80[\x02-\x05]", "a Python pickle", "Export its model with torch.onnx or skl2onnx"),
    (rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "a compressed file", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb".{4}TFL3", "a TensorFlow Lite (TFLite) model", _TF2ONNX),
    (rb".{4}ORTM", "in onnxruntime's .ort format", _ORIGINAL),
    (rb".{4}ET\d\d", "an ExecuTorch program", _TORCH),
    (rb"[fp]trt", "a TensorRT engine", _ORIGINAL),
    (rb"\x89HDF", "an HDF5 file, as Keras saves", _TF2ONNX),
    (rb"GGUF", "a GGUF file", _WEIGHTS_ONLY),
    (rb'.{4}\0{4}\{\s*"', "a safetensors file, with weights but no graph", _WEIGHTS_ONLY),
    (rb"\x93NUMPY", "a NumPy .npy array", _INPUT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF", "a picture or a sound", _INPUT),
    (rb"\x08\x01\x12.{1,10}\x0a.*?(serve|VarHandleOp)", "a TensorFlow SavedModel", _TF2ONNX),
    (rb"\x0a.*?\x12(\x0bPlaceholder|\x05Const\x2a)", "a TensorFlow graph", _TF2ONNX),
    (rb"\x08.*?com\.github\.apple\.coremltools", "a Core ML model", "Convert it with onnxmltools"),
    (rb"(\x08[\x80-\xff]*[\0-\x7f])*\x10[\x01-\x1f][\x22\x2a\x32\x3a\x42\x4a]", "a tensor", _INPUT),
    (rb"\x0a.{1,5}\x0a.*?\x22[\x02-\x1f][A-Z]", "a bare graph", "Wrap it with helper.make_model"),
]
_TEXT_KINDS = [
    (r"version https://git-lfs", "only a Git LFS pointer", LFS_ADVICE),
    (
        r"(?=<).*?<(!doctype html|html|head|body|script)\b",
        "a web page (HTML)",
        "Download the file itself, with the page's raw or download link",
    ),
    (r"(?=<).*?<net\s", "an OpenVINO model", _ORIGINAL),
    (r"<\?xml.*?<error>", "a server's error message", "Check the link, and download it again"),
    (r"[\[{]", "JSON", "Open the .onnx file instead"),
]
_TOP_LEVEL_TAGS = b"\x08\x12\x1a\x22\x28\x32\x3a\x42\x72"  # of ModelProto's fields


def is_lfs_pointer(data: bytes) -> bool:
    return data.startswith(b"version https://git-lfs")


def check_path(path: Path, given: str) -> None:
    """Refuse a path that doesn't lead to a file."""
    try:
        mode = path.stat().st_mode
    except (OSError, ValueError) as error:
        raise ModelError(_why_absent(path, given, error)) from None
    if stat.S_ISDIR(mode):
        models = sorted(name for name in _entries(path) if name.lower().endswith(".onnx"))
        example = f", such as {path / models[0]}" if models else ""
        raise ModelError(f"{path} is a folder. Give the path of a model{example}.")
    if not stat.S_ISREG(mode):
        raise ModelError(f"{path} is a pipe or a device. Save the model to a file, and open that.")


def too_deep(name: str) -> ModelError:
    return ModelError(
        f"{name} has subgraphs nested more than {MAX_NESTING} deep, which is more than protobuf "
        "can parse. Flatten its control flow, or move inner parts into functions."
    )


def not_a_model(name: str, head: bytes, size: int, damage: WireError | None) -> ModelError:
    """Explain a file in which no graph was found. `damage` is why it isn't protobuf."""
    if not size:
        return ModelError(f"{name} is empty (0 bytes). {_AGAIN}.")
    if kind := _known_kind(head):
        return ModelError(f"{name} is {kind[0]}, not an ONNX model. {kind[1]}.")
    if head[0] not in _TOP_LEVEL_TAGS or (damage and not damage.position and head[0] != 8):
        return ModelError(f"{name} is not an ONNX model. Open the model's .onnx file instead.")
    if damage is None:
        return ModelError(f"{name} holds no graph: it is truncated, or not ONNX. {_AGAIN}.")
    if damage.needed:
        return ModelError(
            f"{name} is truncated: it has {size:,} bytes, and needs at least {damage.needed:,}. "
            f"{_AGAIN}."
        )
    place = f" near byte {damage.position:,}" if damage.position else ""
    return ModelError(f"{name} is damaged{place}, or is not an ONNX model. {_AGAIN}.")


def _why_absent(path: Path, given: str, error: OSError | ValueError) -> str:
    if page := re.match(
        r"https://huggingface\.co/([^/]+/[^/]+)/(?:blob|resolve)/main/([^?]+)", given
    ):
        return f"{given} is a web address. Open it as hf://{page[1]}/{page[2]}"
    if re.match(r"https?://", given):
        return f"{given} is a web address. Download the model, then open the file."
    if not isinstance(error, FileNotFoundError):
        reason = error.strerror if isinstance(error, OSError) else error
        return f"Can't read {given[:300]!r}: {reason}. Check the path."
    if path.is_symlink():
        return f"{path} is a link to a file that does not exist. {_AGAIN}."
    hint = suggestion(path.name, _entries(path.parent)) or " Check the path."
    return f"{path} does not exist.{hint}"


def _known_kind(head: bytes) -> tuple[str, str] | None:
    if is_text(head):
        text = glimpse(head).lstrip()
        for start, kind, step in _TEXT_KINDS:
            if re.match(start, text, re.DOTALL | re.IGNORECASE):
                return kind, step
    for magic, kind, step in _BINARY_KINDS:
        if re.match(magic, head, re.DOTALL):
            return kind, step
    if not head.strip(b"\0"):
        return "all zeros at its start, as an unfinished download can be", _AGAIN
    return ("text", "Open the model's .onnx file instead") if is_text(head) else None


def _entries(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in folder.iterdir()]
    except (OSError, ValueError):
        return []
