"""The options that commands share. `loading` acts on them."""

import argparse
from collections.abc import Callable

PRECISIONS = ("fp16", "bf16", "mixed", "fp64")


def add_model(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """Add MODEL and --plugin."""
    parser.add_argument(
        "model",
        metavar="MODEL",
        nargs="?" if optional else None,
        help="an ONNX model: a file, or hf://OWNER/REPO/PATH",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file with kernels of your own (repeatable)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_mask(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mask",
        metavar="INPUT",
        help="leave out the places where this input is zero, or none (default: an attention mask)",
    )


def add_goal(parser: argparse.ArgumentParser, target: str) -> None:
    add = parser.add_argument_group("what the outputs are judged by").add_argument
    add(
        "--metric",
        metavar="M",
        help="sqnr (the default), cosine, embedding, top1, top5, kl, detections, iou, or "
        "FILE.py:NAME for a function of your own",
    )
    add("--target", type=float, metavar="X", help=f"what the metric must reach{target}")
    add(
        "--focus",
        action="append",
        metavar="PART",
        help="only this output, or a slice such as 'logits[:, -1]' (repeatable)",
    )


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        metavar="P",
        help=f"run in {', '.join(PRECISIONS)} (default: the model's own types)",
    )
    add_override(parser)


def add_override(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--override",
        dest="overrides",
        action="append",
        default=[],
        metavar="RULE",
        help="another type for op:Pow=fp32, scope:layer.0=fp32 or node:NAME=fp32 (repeatable)",
    )


def add_running(parser: argparse.ArgumentParser) -> None:
    """Add what every command that runs a model takes: its inputs and its limits."""
    _add_inputs(parser)
    _add_media(parser)
    _add_limits(parser)


def whole_number(lowest: int) -> Callable[[str], int]:
    """Return an argparse type for integers from `lowest` up."""

    def parse(text: str) -> int:
        try:
            if (number := int(text)) >= lowest:
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of {lowest} or more")

    return parse


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (with none given, all are generated)").add_argument
    add(
        "-i",
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="[NAME=]PATH",
        help="a file or folder of inputs, or the file for one input (repeatable)",
    )
    add(
        "--dim",
        dest="dims",
        action="append",
        default=[],
        type=_dimension,
        metavar="NAME=N",
        help="the size of a symbolic dimension (repeatable)",
    )
    add("--fill", action="store_true", help="generate the inputs that were not given")
    add(
        "--seed",
        type=whole_number(0),
        default=0,
        metavar="N",
        help="for generated inputs and random operators (default: 0)",
    )


def _add_media(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text, pictures and sound").add_argument
    add("--text", action="append", default=[], help="text to tokenise (repeat it for a batch)")
    add("--tokenizer", metavar="FILE", help="a tokenizer.json (default: the one beside the model)")
    add("--layout", choices=("nchw", "nhwc"), help="of pictures (default: as the shape suggests)")
    add(
        "--normalise",
        "--normalize",
        choices=("unit", "symmetric", "imagenet", "clip", "none"),
        default="unit",
        metavar="HOW",
        help="scale pixels to unit (0 to 1, the default), symmetric (-1 to 1), imagenet, clip, "
        "or none (0 to 255)",
    )
    add("--bgr", action="store_true", help="order the colours blue, green, red")
    add("--crop", action="store_true", help="crop pictures to the centre instead of stretching")
    add("--sample-rate", type=whole_number(1), metavar="HZ", help="resample sound to this rate")


def _add_limits(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits").add_argument
    add("--memory", type=size, metavar="SIZE", help="for kept tensors, such as 2GB")
    add("--max-iterations", type=whole_number(1), metavar="N", help="of any one loop")


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"write '{text}' as NAME=N, such as batch_size=4")
    return name, whole_number(0)(size)


def size(text: str) -> int:
    from onnxstep.errors import Error
    from onnxstep.tensors import parse_size

    try:
        return parse_size(text)
    except Error as error:
        raise argparse.ArgumentTypeError(str(error)) from None
