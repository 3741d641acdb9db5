"""Set up .venv in this checkout, then start the debugger or the tests. Needs only Python.

python3 start.py [ARGUMENTS]        onnxstep ARGUMENTS
python3 start.py test [ARGUMENTS]   pytest ARGUMENTS
python3 start.py benchmark [NAMES]  the benchmarks
python3 start.py install EXTRAS     only install, with extras such as onnxruntime,images
"""

import hashlib
import os
import signal
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
VENV = CHECKOUT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def install(*extras: str) -> None:
    """Install the checkout, unless that has been done since pyproject.toml last changed."""
    version = hashlib.sha256((CHECKOUT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamps = [VENV / f"installed-{version}-{name}" for name in ("base", *extras)]
    if all(stamp.exists() for stamp in stamps):
        return
    print(f"Installing into {VENV}. This takes a minute, once.", file=sys.stderr)
    wanted = with_one_onnxruntime(set(extras))
    target = f"{CHECKOUT}[{','.join(sorted(wanted))}]" if wanted else str(CHECKOUT)
    steps = [] if stamps[0].exists() else [[sys.executable, "-m", "venv", str(VENV)]]
    for step in [*steps, [PYTHON, "-m", "pip", "install", "--quiet", "--editable", target]]:
        if subprocess.call(step, stdout=sys.stderr):
            sys.exit("The installation failed; the messages above say why.")
    for stamp in stamps:
        stamp.touch()


def with_one_onnxruntime(extras: set[str]) -> set[str]:
    """Its builds, such as onnxruntime-gpu, share one folder, so a second would ruin the first."""
    places = [str(each) for each in (VENV / "Lib/site-packages", *VENV.glob("lib/*/site-packages"))]
    builds = {
        each.name
        for each in distributions(path=places)
        if "\nonnxruntime/__init__.py," in (each.read_text("RECORD") or "")
    }
    if not (others := builds - {"onnxruntime"}):
        return extras | {"onnxruntime"} if extras & {"test", "real"} else extras
    if "real" in extras:
        sys.exit(f"The extra 'real' would replace {min(others)} in {VENV}. Use another clone.")
    return extras - {"onnxruntime"}


def become(*arguments: str) -> None:
    command = [PYTHON, "-m", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child gets Ctrl-C too, and handles it
    sys.exit(subprocess.call(command))


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before pip can check)
        sys.exit("onnxstep needs Python 3.11 or newer.")
    first, rest = sys.argv[1:2], sys.argv[2:]
    if first == ["install"]:
        install(*(name for word in rest for name in word.split(",")))
    elif first == ["test"]:
        install("test")
        os.chdir(CHECKOUT)
        become(
            "pytest",
            "--quiet",
            "--numprocesses=auto",
            "--maxprocesses=4",
            "--dist=worksteal",
            *rest,
        )
    elif first == ["benchmark"]:
        install("real")
        os.chdir(CHECKOUT)
        become("benchmarks", *rest)
    else:
        install()
        become("onnxstep_app", *first, *rest)


if __name__ == "__main__":
    main()
