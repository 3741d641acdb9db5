"""The child process in which onnxruntime runs, so that its crash is not ours.

It is run as a script, with a folder that holds the model and the pickled inputs.
"""

import pickle
import sys
from pathlib import Path
from typing import Any


def _name_by_address(graph: Any, prefix: str = "") -> None:
    """A profile doesn't say which graph a node is in, and names repeat between graphs."""
    for node in graph.node:
        node.name = prefix + node.name
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _name_by_address(attribute.g, f"{node.name}/{attribute.name}/")


def _profile(folder: Path, runs: int, threads: int, has_subgraphs: bool) -> None:
    import onnxruntime

    path = folder / "model.onnx"
    if has_subgraphs:
        import onnx

        model = onnx.load(path, load_external_data=False)
        _name_by_address(model.graph)
        path.write_bytes(model.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "events")
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = pickle.loads((folder / "inputs").read_bytes())  # written just now, by our parent
    for _ in range(runs):
        session.run(None, feed)
    Path(session.end_profiling()).rename(folder / "profile.json")
    print(onnxruntime.__version__)


if __name__ == "__main__":
    try:
        _profile(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4] == "True")
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
