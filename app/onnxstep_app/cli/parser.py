"""Finds the command and parses its arguments."""

import argparse
import difflib
import importlib
import os
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from onnxstep_app.cli import status, terminal

COMMANDS = {
    "info": "Describe a model and list its findings.",
    "check": "Find what is wrong with a model, with nothing to compare it with.",
    "run": "Run a model, and show or save its outputs.",
    "profile": "Time each node, and count its operations and memory.",
    "compare": "Compare with a runtime, a model or a dump, and name the node to blame.",
    "precision": "Find what float16 or bfloat16 breaks, and write a mixed model.",
    "repair": "Put back what a quantised or converted copy needs of the original.",
    "extract": "Save some nodes as a model of their own, with real inputs and outputs.",
}

_DESCRIPTION = "An interactive debugger for ONNX models. With no command, it opens in the browser."


def parse(argv: Sequence[str]) -> tuple[ModuleType, argparse.Namespace]:
    """Return a command's module and its arguments. With no command named, that is `serve`."""
    words = list(argv)
    name = words.pop(0) if words and words[0] in COMMANDS else None
    if name is None and words:
        _refuse_mistyped_command(words)
    command = importlib.import_module(f"{__package__}.{name or 'serve'}")
    parser = _Parser(
        prog=f"onnxstep {name}" if name else "onnxstep",
        usage=f"%(prog)s {'MODEL' if name else '[COMMAND] [MODEL]'} [options]",
        description=COMMANDS[name] if name else f"{_DESCRIPTION}\n\n{_command_list()}",
        epilog=f"examples:\n{command.EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would stop working when a new option shares it
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    command.add_arguments(parser)
    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        parser.refuse_unknown(unknown[0])
    return command, arguments


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        end = "" if message.endswith((".", "?")) else "."
        _stop(f"{message}{end} See '{self.prog} --help'.")

    def refuse_unknown(self, word: str) -> NoReturn:
        if not word.startswith("-"):
            self.error(f"'{word}' was not expected. Give one model, and each input after -i.")
        near = _nearest(word.partition("=")[0], self._option_string_actions)
        self.error(f"There is no option {word}." + (f" Did you mean {near}?" if near else ""))

    def print_help(self, file: Any = None) -> None:
        terminal.say(*self.format_help().splitlines())


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        terminal.say(f"onnxstep {version('onnxstep')}")
        parser.exit()


def _command_list() -> str:
    lines = [f"  {name:<11}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(["commands (each has its own --help):", *lines])


def _refuse_mistyped_command(words: Sequence[str]) -> None:
    first = words[0]
    if first == "--json" and len(words) > 1 and words[1] in COMMANDS:
        _stop(f"Put the command first, as in 'onnxstep {words[1]} MODEL --json'.")
    if first.startswith("-") or os.path.lexists(first) or not first.isalpha():
        return
    if near := _nearest(first.lower(), COMMANDS):
        _stop(f"'{first}' is neither a command nor a file. Did you mean '{near}'?")
    _stop(f"'{first}' is neither a command nor a file. The commands are {', '.join(COMMANDS)}.")


def _nearest(word: str, known: Iterable[str]) -> str | None:
    names = list(known)
    longer = [name for name in names if len(word) > 3 and name.startswith(word)]
    return next(iter(longer or difflib.get_close_matches(word, names, n=1)), None)


def _stop(message: str) -> NoReturn:
    terminal.error(message)
    raise SystemExit(status.NOT_DONE)
