"""The evaluator in the onnx package."""

from onnxstep.runtimes.adapter import Adapter, Options, Session


def load_reference(path: str, options: Options) -> Session:
    import onnx
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(onnx.load(path))
    return lambda inputs: list(evaluator.run(None, inputs))


def _version() -> str:
    import onnx.reference

    return onnx.__version__


ADAPTER = Adapter(
    name="reference",
    module="onnx.reference",
    load=load_reference,
    version=_version,
    label="onnx.reference",
    about="The evaluator in the onnx package",
    rank=90,
)
