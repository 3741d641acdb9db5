"""The command line.

Each command is a module here, listed in `parser.COMMANDS`, with

    EXAMPLES: str                      shown at the end of its --help
    add_arguments(parser) -> None      using `options` for what commands share
    execute(arguments) -> int          the exit status: `status.FINE` or `status.CHECK_FAILED`

A command raises `onnxstep.Error` for what can't be done, and prints only through `terminal`.
It imports the engine inside `execute`, so that --help answers without loading NumPy.
"""

from onnxstep_app.cli.entry import main

__all__ = ["main"]
