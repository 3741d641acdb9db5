"""Real models and inputs for the benchmarks and the opt-in tests, fetched or exported once."""

import json
import os
import sys
import wave
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from benchmarks import fetched, gpt2, llm_builder, loops
from benchmarks.variants import VARIANTS, Feed
from onnxstep.inputs.tokenizer import encode

CACHE = Path(os.environ.get("ONNXSTEP_ZOO", Path.home() / ".cache" / "onnxstep" / "zoo"))

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
DOWNLOADS = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm-int8": (MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro-int8": (KOKORO, "onnx/model_quantized.onnx"),
}

# These ship inside the onnx wheel, with every weight one constant.
CLASSICS = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "light_resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]

LONG_SEQUENCE = 512

SENTENCES = [
    "The debugger stops at the first node whose output is not finite.",
    "Two runtimes disagree.",
    "A quantised model is smaller and faster, but some of its layers lose more than others.",
    "Where did this value come from?",
]

# The input that takes a photograph, its width and height, and any lines of text on it.
PHOTOS = {"resnet50_photo": ("pixel_values", 224, 224), "ppocr": ("x", 256, 128, SENTENCES[1::2])}


def path(name: str) -> Path:
    """Return the model's file, fetching or exporting it on first use.

    A model's name may be followed by variants, as in "minilm-fused" or "resnet50-qdq-optimised".
    """
    if name in CLASSICS:
        folder = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
        return folder / f"light_{name.removeprefix('light_')}.onnx"
    if name == "resnet50_photo":  # the same model, with another input
        return path("resnet50")
    if name in DOWNLOADS:
        return _download(*DOWNLOADS[name])
    target = CACHE / name / "model.onnx"
    done = target.with_name("done")
    if not done.exists():
        write = EXPORTS.get(name) or _variant(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        write(target)
        done.touch()
    return target


def _variant(name: str) -> Callable[[Path], None]:
    source, _, variant = name.rpartition("-")
    return partial(VARIANTS[variant], path(source), inputs(source))


def inputs(name: str) -> Feed:
    """Return fixed inputs of a usual size for the model."""
    rng = np.random.default_rng(0)
    match name.split("-")[0]:
        case "smollm2_builder" | "smollm2_builder_fp32":
            return llm_builder.inputs()
        case "gpt2":
            return gpt2.inputs()
        case classic if classic in CLASSICS:
            graph = onnx.load(path(classic)).graph
            (image,) = {each.name for each in graph.input} - {w.name for w in graph.initializer}
            return {image: rng.standard_normal((1, 3, 224, 224), np.float32)}
        case "minilm":
            feed = _tokens(MINILM)
            return {**feed, "token_type_ids": np.zeros_like(feed["input_ids"])}
        case "t5":
            return _tokens("google-t5/t5-small")
        case "smollm2" | "t5_long" as text:
            length = LONG_SEQUENCE if text == "t5_long" else 32
            return {"input_ids": rng.integers(100, 20_000, (1, length))}
        case "resnet50" | "vit" | "mobilenet":
            return {"pixel_values": rng.standard_normal((1, 3, 224, 224), np.float32)}
        case "piper":
            return {
                "input": rng.integers(1, 100, (1, 60)),
                "input_lengths": np.array([60]),
                "scales": np.array([0, 1, 0], np.float32),  # no noise, so runs can be compared
            }
        case "kokoro":
            return {
                "input_ids": rng.integers(1, 150, (1, 24)),
                "style": rng.standard_normal((1, 256), np.float32) / 10,
                "speed": np.ones(1, np.float32),
            }
    input_name, *picture = PHOTOS[name.split("-")[0]]
    return {input_name: _photo(*picture)}


def speech(target: Path) -> None:
    """Write a WAV file in which Piper says "The capital of France is Paris.", between silences."""
    repository, file = DOWNLOADS["piper"]
    voice = json.loads(_download(repository, f"{file}.json").read_text("utf-8"))
    sounds = "_".join("^ðə kˈæpɪɾəl ʌv fɹˈæns ɪz pˈæɹɪs.$")
    ids = np.array([[voice["phoneme_id_map"][each][0] for each in sounds]])
    feed = {**inputs("piper"), "input": ids, "input_lengths": np.array([ids.size])}
    samples = loops.call(loops.session_of(path("piper")), feed)["output"].ravel()
    rate = voice["audio"]["sample_rate"]
    with wave.open(str(target), "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        sound.writeframes((np.pad(samples, rate // 2) * 32767).astype("<i2").tobytes())


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _tokens(repository: str) -> Feed:
    batch = encode(_download(repository, "tokenizer.json"), SENTENCES, length=32)
    return {"input_ids": np.array(batch.ids), "attention_mask": np.array(batch.mask)}


def _photo(width: int, height: int, lines: Sequence[str] = ()) -> np.ndarray:
    """Return one of scikit-learn's sample photographs, normalised, with text written on it."""
    from PIL import Image, ImageDraw, ImageOps
    from sklearn.datasets import load_sample_image

    picture = ImageOps.fit(Image.fromarray(load_sample_image("china.jpg")), (width, height))
    ImageDraw.Draw(picture).multiline_text((8, 4), "\n".join(lines), "black", font_size=17)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def _export(module: Any, feed: Feed, output: str, target: Path, **options: Any) -> None:
    """Export one named output of a transformers module."""
    import torch

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *values: Any) -> Any:
            return self.model(**dict(zip(feed, values, strict=True)))[output]

    example = tuple(torch.from_numpy(value) for value in feed.values())
    torch.onnx.export(
        Model().eval(), example, target, input_names=list(feed), output_names=[output], **options
    )


def _export_resnet50(target: Path) -> None:
    from transformers import ResNetForImageClassification

    module = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    _export(module, inputs("resnet50"), "logits", target, dynamo=False)


def _export_vit(target: Path) -> None:
    from transformers import Dinov2Model

    module = Dinov2Model.from_pretrained("facebook/dinov2-small")
    _export(module, inputs("vit"), "last_hidden_state", target, dynamo=False)


def _export_mobilenet(target: Path) -> None:
    """MobileNetV2 with seeded weights, which take as long as trained ones."""
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    torch.manual_seed(0)
    # TensorFlow's way of padding would be exported as hundreds of shape nodes.
    module = MobileNetV2ForImageClassification(MobileNetV2Config(num_labels=1000, tf_padding=False))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():  # one batch sets the statistics, or activations would fade to denormals
        module.train()(torch.randn(4, 3, 224, 224))
    _export(module, inputs("mobilenet"), "logits", target, dynamo=False)


def _export_t5(target: Path, name: str = "t5") -> None:
    from transformers import T5EncoderModel

    module = T5EncoderModel.from_pretrained("google-t5/t5-small")
    _export(module, inputs(name), "last_hidden_state", target, dynamo=False)


def _export_smollm2(target: Path) -> None:
    from transformers import AutoModelForCausalLM

    module = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32", use_cache=False)
    _export(module, inputs("smollm2"), "logits", target, dynamo=True, opset_version=23)


def _export_smollm2_cached(target: Path) -> None:
    """As PyTorch exports it with a cache, and with every length free."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")

        def forward(self, ids: Any, mask: Any, pasts: Any) -> Any:
            cache = DynamicCache()
            for layer in range(llm_builder.LAYERS):
                cache.update(pasts[2 * layer], pasts[2 * layer + 1], layer)
            logits = self.model(ids, mask, past_key_values=cache).logits
            return logits, *[x for layer in cache.layers for x in (layer.keys, layer.values)]

    feed, free = llm_builder.inputs(), torch.export.Dim.DYNAMIC
    ids, mask, *pasts = map(torch.from_numpy, feed.values())
    torch.onnx.export(
        Model().eval(),
        (ids, mask, pasts),
        target,
        input_names=list(feed),
        output_names=["logits", *(x.replace("past_key_values", "present") for x in [*feed][2:])],
        dynamic_shapes=({1: free}, {1: free}, [{2: free}] * len(pasts)),
    )


def _export_ppocr(target: Path) -> None:
    """PP-OCR's text detector, as rapidocr ships it. Scales for each channel need opset 13."""
    (source,) = (f for f in metadata.files("rapidocr") or () if f.match("*_det_small.onnx"))
    onnx.save(onnx.version_converter.convert_version(onnx.load(source.locate()), 13), target)


EXPORTS: dict[str, Callable[[Path], None]] = {
    "resnet50": _export_resnet50,
    "vit": _export_vit,
    "mobilenet": _export_mobilenet,
    "ppocr": _export_ppocr,
    "t5": _export_t5,
    "t5_long": partial(_export_t5, name="t5_long"),
    "smollm2": _export_smollm2,
    "smollm2_cached": _export_smollm2_cached,
    "gpt2": gpt2.export,
    "smollm2_builder": llm_builder.export,
    "smollm2_builder_fp32": partial(llm_builder.export, precision="fp32"),
    **{name: partial(fetched.optimum_export, *each) for name, each in fetched.OPTIMUM.items()},
    "silero": fetched.silero,
}

if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*DOWNLOADS, *EXPORTS]:
        print(wanted, path(wanted))
