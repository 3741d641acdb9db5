"""A script that runs onnx's shape inference: a model on standard input, the result on output.

The inference is C++ that can crash or exhaust memory on a broken model, so it gets its own
process. Only onnx's extension module is loaded, which is far quicker than `import onnx`.
"""

import contextlib
import importlib.util
import sys

MAX_MEMORY = 3 << 30


def _limit_resources() -> None:
    if sys.platform != "win32":
        import resource

        for kind, limit in [(resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MAX_MEMORY)]:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(kind, (limit, limit))


def main(extension: str, mode: str) -> None:
    _limit_resources()
    spec = importlib.util.spec_from_file_location("onnx_cpp2py_export", extension)
    if spec is None or spec.loader is None:
        sys.exit(1)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    model = sys.stdin.buffer.read()
    sys.stdout.buffer.write(module.shape_inference.infer_shapes(model, data_prop=mode == "data"))


if __name__ == "__main__":
    main(*sys.argv[1:])
