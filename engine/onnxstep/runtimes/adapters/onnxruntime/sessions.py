"""Opens a session as the user's options say. Reproducers get a copy of each function."""

from typing import Any

from onnxstep.runtimes.adapter import Options, Session, UnusableError


def load_onnxruntime(path: str, options: Options) -> Session:
    import onnxruntime

    session = open_onnxruntime(path, options, onnxruntime.SessionOptions())
    return lambda inputs: list(session.run(None, inputs))


def open_onnxruntime(path: str, options: Options, settings: Any) -> Any:
    import onnxruntime

    level = getattr(onnxruntime.GraphOptimizationLevel, options["level"])
    settings.graph_optimization_level = level
    providers = providers_for(options)
    for key, value in options["runtime_options"].items():
        try:
            set_option(key, value, settings, providers)
        except Exception as error:
            raise UnusableError(f"onnxruntime can't take {key}={value}: {error}") from error
    try:
        session = onnxruntime.InferenceSession(
            path,
            settings,
            list(providers.items()),
            disabled_optimizers=options["disabled"],
            enable_fallback=False,
        )
    except Exception:
        check_providers_start(providers)
        raise
    if absent := [each for each in providers if each not in session.get_providers()]:
        raise UnusableError(f"onnxruntime can't start {absent[0]}. Check its libraries and options")
    return session


def providers_for(options: Options) -> dict[str, dict[str, str]]:
    """Return their full names in order, each with room for its options."""
    import onnxruntime

    if library := options["runtime_options"].get("provider_library"):
        register_plugin(library)
    names = [find_provider(each.strip()) for each in options["provider"].split(",")]
    cuda = "CUDAExecutionProvider"
    if (
        any("tensorrt" in x.lower() for x in names)
        and cuda in onnxruntime.get_available_providers()
    ):
        names.insert(len(names) - (names[-1] == "CPUExecutionProvider"), cuda)  # as its docs advise
    if cuda in names and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # those that pip installed are on no search path
    return {name: {} for name in names}


def find_provider(wanted: str) -> str:
    import importlib
    import pkgutil

    import onnxruntime

    def among(names: list[str]) -> list[str]:
        return [each for each in names if is_provider(each, wanted)]

    if not among(onnxruntime.get_available_providers()):
        for module in (x for x in pkgutil.iter_modules() if x.name.startswith("onnxruntime_ep_")):
            plugin = importlib.import_module(module.name)
            if named := among(plugin.get_ep_names()):
                register_plugin(plugin.get_library_path())
                if not among(onnxruntime.get_available_providers()):
                    raise UnusableError(f"{named[0]} is installed, but finds no device to run on")
    for name in among(available := onnxruntime.get_available_providers()):
        return name
    raise UnusableError(
        f"onnxruntime has no provider '{wanted}' here. It has {', '.join(available)}"
    )


def is_provider(name: str, wanted: str) -> bool:
    return name.lower() in (wanted.lower(), f"{wanted}ExecutionProvider".lower())


def register_plugin(library: str) -> None:
    import os.path

    import onnxruntime

    library = os.path.abspath(library)  # noqa: PTH100
    try:
        onnxruntime.register_execution_provider_library(library, library)
    except Exception as error:
        if "already registered" not in str(error):
            raise UnusableError(f"onnxruntime can't load '{library}': {error}") from error


def set_option(key: str, value: str, settings: Any, providers: dict[str, dict[str, str]]) -> None:
    import os

    provider, colon, name = key.rpartition(":")
    if key == "custom_ops_library":
        for library in value.split(os.pathsep):
            settings.register_custom_ops_library(os.path.abspath(library))  # noqa: PTH100
    elif "." in key:
        settings.add_session_config_entry(key, value)
    elif isinstance(getattr(type(settings), key, None), property):
        kind = type(getattr(settings, key))
        choices = {"0": False, "false": False, "1": True, "true": True} if kind is bool else {}
        choices |= {text.lower(): x for text, x in getattr(kind, "__members__", {}).items()}
        if choices and value.lower() not in choices:
            raise ValueError(f"it is one of {', '.join(choices)}")
        setattr(settings, key, choices[value.lower()] if choices else kind(value))
    elif key != "provider_library":
        owner = next((x for x in providers if not colon or is_provider(x, provider)), None)
        if owner in (None, "CPUExecutionProvider"):  # which would ignore it without a word
            raise ValueError("it is no session setting, and no provider in use has such options")
        providers[str(owner)][name] = value


def check_providers_start(providers: dict[str, dict[str, str]]) -> None:
    """A provider that fails on any model isn't refusing this one."""
    import onnx.parser
    import onnxruntime

    text = '<ir_version: 8, opset_import: ["": 13]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    model = onnx.parser.parse_model(text).SerializeToString()
    try:
        onnxruntime.InferenceSession(model, None, list(providers.items()), enable_fallback=False)
    except Exception as error:
        raise UnusableError(f"onnxruntime can't start {next(iter(providers))}: {error}") from error


HELPERS = (
    *(open_onnxruntime, providers_for, find_provider, is_provider),
    *(register_plugin, set_option, check_providers_start),
)
