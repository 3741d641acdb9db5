r"""Runs the RE2 patterns that ONNX specifies on Python's `re`, by rewriting what differs.

In RE2, \w, \d, \s and \b know only ASCII while (?i) knows Unicode, $ doesn't match before a final
newline, flags may change anywhere, and there are \p{..}, [[:alpha:]] and \Q..\E.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from functools import cache, lru_cache
from itertools import groupby

from onnxstep.errors import KernelError

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_PERL_CLASSES = {"d": "0-9", "s": r"\t\n\f\r ", "w": "0-9A-Za-z_"}
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_POSITIONS = {r"\A": r"\A", r"\z": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?!(?a:\b))"}

_NAMED = r"\\[dDsSwW] | \\[pP](?:\{[^}]*\}|.)"
_LETTER = r"\\x\{[0-9A-Fa-f]+\} | \\x[0-9A-Fa-f]{2} | \\(?:0[0-7]{,2}|[1-7][0-7]{1,2}) | \\?."
_COUNT = "(?:0|[1-9][0-9]*)"
_POSIX = r"\[:\^?[a-z]+:\]"
_CLASS_ITEM = re.compile(
    rf"(?P<named>{_POSIX} | {_NAMED}) | (?P<low>{_LETTER}) (?:-(?P<high>{_LETTER}))?", re.X | re.S
)
_TOKEN = re.compile(
    rf"""(?P<quoted>\\Q.*?(?:\\E|\Z))
    | (?P<set>\[\^?+\]?+(?:{_POSIX}|\\.|[^\]\\])*+\])
    | (?P<flags>\(\?[imsU]*(?:-[imsU]+)?[:)])
    | (?P<open>\(\?P?<\w+>|\((?!\?))
    | (?P<repeat>(?:[*+?]|\{{{_COUNT}(?:,{_COUNT}?)?\}})\??)
    | (?P<special>[.^$|)]|\\[AzbB])
    | (?P<named>{_NAMED})
    | (?P<unknown>\(\?.?|\[|\\\Z)
    | (?P<letter>{_LETTER})""",
    re.X | re.S,
)


@lru_cache(maxsize=256)
def compile_re2(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(_translate(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise KernelError(f"the RE2 pattern {pattern!r} can't be used: {reason}") from None


@lru_cache(maxsize=256)
def finds_longest(pattern: str) -> bool:
    """Say whether Python's first match is sure to be the longest: only one greedy repeat varies."""
    tokens = list(_TOKEN.finditer(pattern))
    repeats = [token[0] for token in tokens if token.lastgroup == "repeat"]
    is_lazy = any(repeat[1:].endswith("?") for repeat in repeats)
    return len(repeats) < 2 and not is_lazy and all(token[0] != "|" for token in tokens)


def _translate(pattern: str) -> str:
    parts, previous = [], ""
    scopes: list[set[str]] = [set()]  # the flags in force in each open group
    for token in _TOKEN.finditer(pattern):
        kind, text = token.lastgroup or "", token[0]
        if kind == "unknown" or kind == previous == "repeat":
            raise re.error(f"'{text}' is not valid there")
        if kind in ("flags", "open"):
            parts.append(_open(text, kind, scopes))
        elif text == ")":
            if len(scopes) == 1:
                raise re.error("a ')' has no '('")
            scopes.pop()
            parts.append(")")
        else:
            parts.append(_element(text, kind, scopes[-1]))
        previous = kind
    return "".join(parts)


def _open(text: str, kind: str, scopes: list[set[str]]) -> str:
    """Start a group, or change the flags for the rest of this one. Nothing needs capturing."""
    on, _, off = text[2:-1].partition("-") if kind == "flags" else ("", "", "")
    flags = (scopes[-1] | set(on)) - set(off)
    if text.endswith(")"):
        scopes[-1] = flags
        return ""
    scopes.append(flags)
    return "(?:"


def _element(text: str, kind: str, flags: set[str]) -> str:
    if kind == "repeat":
        return text
    if kind == "special":
        lines = {"^": "(?m:^)", "$": "(?m:$)"} if "m" in flags else {"$": r"\Z"}
        return {**_POSITIONS, **lines, ".": "(?s:.)" if "s" in flags else "."}.get(text, text)
    if kind == "quoted":
        atoms = [re.escape(letter) for letter in text[2:].removesuffix(r"\E")]
    else:
        atoms = [{"set": _set, "named": _named_class, "letter": _letter}[kind](text)]
    return "".join(map(_either_case, atoms) if "i" in flags else atoms)


def _either_case(atom: str) -> str:
    """Python takes Turkish's dotted and dotless letters for cases of i. RE2 doesn't."""
    letters = r"[iI\u0130\u0131]"
    return f"(?:(?={letters})(?ai:{atom})|(?!{letters})(?i:{atom}))"


def _letter(text: str) -> str:
    """Return one literal character, escaped for use inside or outside brackets."""
    code = text[1:]
    if not code:
        return re.escape(text)
    if len(code) > 1 or code == "0":
        return _code_point(int(code.strip("x{}"), 16) if code[0] == "x" else int(code, 8))
    if code in _CONTROLS or (code.isascii() and not code.isalnum()):
        return re.escape(_CONTROLS.get(code, code))
    raise re.error(f"the escape '{text}' is not supported")


def _code_point(number: int) -> str:
    return rf"\U{number:08x}"


def _set(text: str) -> str:
    """Return a bracketed class. Python can't nest negated classes, so they become alternatives."""
    negated = text.startswith("[^")
    ranges, classes = "", []
    for item in _CLASS_ITEM.finditer(text[1 + negated : -1]):
        if item["named"]:
            classes.append(_named_class(item["named"]))
        else:
            ranges += "-".join(_letter(end) for end in item.group("low", "high") if end)
    ranges += "".join(each[1:-1] for each in classes if not each.startswith("[^"))
    complements = [each for each in classes if each.startswith("[^")]
    if not complements:
        return f"[{'^' * negated}{ranges}]"
    union = "|".join([f"[{ranges}]", *complements] if ranges else complements)
    return f"(?:(?!{union})(?s:.))" if negated else f"(?>{union})"


def _named_class(text: str) -> str:
    if text.startswith("[:"):
        negated, ranges = "^" in text, _POSIX_CLASSES.get(text.strip("[:^]"))
    elif text[1] in "pP":
        negated = (text[1] == "P") != ("^" in text)
        ranges = _unicode_categories().get(text[2:].strip("{^}"))
    else:
        negated, ranges = text[1].isupper(), _PERL_CLASSES[text[1].lower()]
    if ranges is None:
        raise re.error(f"the class '{text}' is not supported")
    return f"[{'^' * negated}{ranges}]"


@cache
def _unicode_categories() -> dict[str, str]:
    """Return the ranges of each general category, such as L and Lu. Python knows no scripts."""
    ranges, start = defaultdict(str, Any=f"{_code_point(0)}-{_code_point(sys.maxunicode)}"), 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        if category != "Cn":  # unassigned
            for name in (category, category[0]):
                ranges[name] += f"{_code_point(start)}-{_code_point(end - 1)}"
        start = end
    return dict(ranges)
