"""Sonos's tract."""

from typing import Any

from onnxstep.runtimes.adapter import Adapter, Options, Session


def load_tract(path: str, options: Options) -> Session:
    import tract

    def to_numpy(tensor: Any) -> Any:
        try:
            return tensor.to_numpy()
        except tract.TractError:  # it holds sizes in a type of its own
            return tensor.convert_to(tract.DatumType.I64).to_numpy()

    model = tract.onnx().load(path)
    names = [model.input_name(index) for index in range(model.input_count())]
    runnable = model.into_model().into_runnable()
    return lambda inputs: [to_numpy(x) for x in runnable.run([inputs[name] for name in names])]


def _version() -> str:
    import tract

    return str(tract.version())


ADAPTER = Adapter(
    name="tract",
    module="tract",
    load=load_tract,
    version=_version,
    extra="tract",
    environment={"RUST_BACKTRACE": "0"},
    needs_fixed_shapes=True,
)
