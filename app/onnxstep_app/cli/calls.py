"""The options for many calls of a model. `loading` acts on them."""

import argparse

from onnxstep_app.cli.options import whole_number

NAMES = ("generate", "with_past", "encoder", "stream", "chunk", "overlap", "carry", "calls")


def add_calls(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many calls").add_argument
    add("--generate", type=whole_number(1), metavar="N", help="make N tokens, greedily")
    add("--with-past", metavar="FILE", help="the decoder for every token after the first")
    add("--encoder", metavar="FILE", help="the model that reads the text or sound, once")
    add("--stream", metavar="INPUT", help="cut this input's last axis into chunks, one a call")
    add("--chunk", type=whole_number(1), metavar="N", help="the new values in each call")
    add("--overlap", type=whole_number(0), metavar="N", help="the earlier ones that precede them")
    add(
        "--carry",
        action="append",
        metavar="OUTPUT=INPUT",
        help="feed an output to the next call (repeatable; default: as the names suggest)",
    )
    add("--calls", type=whole_number(1), metavar="N", help="call the model N times")
