"""Records what a PyTorch module and its submodules return, as a dump to compare with."""

import importlib
import inspect
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from onnxstep.errors import Error
from onnxstep.installing import install_hint
from onnxstep.tensors.files.writers import NpzWriter, writing_npz


def record_torch(module: Any, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> Any:
    """Call `module(*args, **kwargs)` and return its result, saving its activations as an .npz file.

    The file holds the inputs, each submodule's result under that submodule's name, and the output.
    The module runs in evaluation mode, as it does when it is exported.
    """
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise Error(f"Recording a module needs PyTorch. Run: {install_hint('torch')}") from None
    if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
        raise Error(
            f"Can't record a {type(module).__name__}. Give a torch.nn.Module that isn't scripted."
        )
    with ExitStack() as stack:
        writer = stack.enter_context(writing_npz(path))
        recorder = _Recorder(torch, writer)
        for name, part in module.named_modules():
            stack.callback(setattr, part, "training", part.training)
            if name:
                stack.callback(part.register_forward_hook(partial(recorder.hook, name)).remove)
        module.eval()
        recorder.save("input", _by_parameter(module, args, kwargs))
        with torch.no_grad():
            result = module(*args, **kwargs)
        recorder.save("output", result)
    return result


class _Recorder:
    """Writes each tensor at once, before a later in-place operation can change it."""

    def __init__(self, torch: Any, writer: NpzWriter) -> None:
        self._torch, self._writer = torch, writer
        self._calls = Counter({"input": 1, "output": 1})  # a submodule may be called either

    def hook(self, name: str, module: Any, args: Any, result: Any) -> None:
        calls = self._calls[name]
        self._calls[name] += 1
        self.save(f"{name}#{calls}" if calls else name, result)

    def save(self, name: str, value: Any) -> None:
        for key, tensor in self._tensors_in(name, value):
            plain = tensor.detach().cpu()
            if plain.is_quantized:
                plain = plain.dequantize()
            if plain.is_floating_point() and plain.dtype not in self._numpy_floats():
                plain = plain.float()
            self._writer.add(key, plain.resolve_conj().to_dense().numpy())

    def _numpy_floats(self) -> tuple[Any, ...]:
        return self._torch.float16, self._torch.float32, self._torch.float64

    def _tensors_in(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, self._torch.Tensor):
            if not value.is_nested:
                yield name, value
        elif isinstance(value, Mapping | list | tuple):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from self._tensors_in(f"{name}/{key}", item)


def _by_parameter(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Name the arguments as `forward` does, since exporters name the inputs after them."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names += map(str, range(len(names), len(args)))
    return dict(zip(names, args, strict=False)) | kwargs
