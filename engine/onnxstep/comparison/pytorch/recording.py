"""Records what a PyTorch module computes, as a dump to compare with."""

import importlib
import inspect
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from onnxstep.errors import Error
from onnxstep.installing import install_hint
from onnxstep.tensors.files.writers import NpzWriter, writing_npz
from onnxstep.tensors.values import Tensor


def record_torch(module: Any, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> Any:
    """Call `module(*args, **kwargs)` and return its result, saving its activations as an .npz file.

    The file holds the inputs, each submodule's result under that submodule's name, and the output.
    The module runs in evaluation mode, as it does when it is exported.
    """
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise Error(f"Recording a module needs PyTorch. Run: {install_hint('torch')}") from None
    if not is_module(module) or isinstance(module, torch.jit.ScriptModule):
        raise Error(
            f"Can't record a {type(module).__name__}. Give a torch.nn.Module that isn't scripted."
        )
    with writing_npz(path) as writer:
        named = zip(parameter_names(module, len(args)), args, strict=True)
        (recorder := Recorder(writer)).save("input", {**dict(named), **kwargs})
        return recorder.record(module, args, kwargs)


def is_module(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def to_numpy(tensor: Any) -> Tensor:
    import torch

    plain = tensor.detach().cpu()
    if plain.is_quantized:
        plain = plain.dequantize()
    if plain.is_floating_point() and plain.dtype not in (torch.half, torch.float, torch.double):
        plain = plain.float()
    array: Tensor = plain.resolve_conj().to_dense().numpy()
    return array


def tensors_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    import torch

    if isinstance(value, torch.Tensor):
        if not value.is_nested:
            yield name, value
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors_in(f"{name}/{key}", item)


def parameter_names(module: Any, count: int) -> list[str]:
    """Name some positional arguments as `forward` does, since exporters name inputs after them."""
    names = [p.name for p in parameters_of(module) if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *map(str, range(len(names), count))][:count]


def parameters_of(module: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except ValueError:  # it is scripted
        return []


class Recorder:
    """Writes each tensor at once, before a later in-place operation can change it."""

    def __init__(self, writer: NpzWriter) -> None:
        self._writer = writer
        self._calls = Counter({"input": 1, "output": 1})  # a submodule may be called either

    def record(self, module: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        with self.watching(module):
            result = module(*args, **kwargs)
        self.save("output", result)
        return result

    @contextmanager
    def watching(self, module: Any) -> Iterator[None]:
        import torch

        with ExitStack() as stack, torch.no_grad():
            for name, part in module.named_modules():
                stack.callback(setattr, part, "training", part.training)
                if name and not isinstance(part, torch.jit.ScriptModule):
                    stack.callback(part.register_forward_hook(partial(self._hook, name)).remove)
            module.eval()
            yield

    def save(self, name: str, value: Any) -> None:
        for key, tensor in tensors_in(name, value):
            self.write(key, tensor)

    def write(self, key: str, tensor: Any) -> None:
        self._writer.add(key, to_numpy(tensor))

    def _hook(self, name: str, module: Any, args: Any, result: Any) -> None:
        calls = self._calls[name]
        self._calls[name] += 1
        self.save(f"{name}#{calls}" if calls else name, result)
