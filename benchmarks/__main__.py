"""`python -m benchmarks [NAME...]`: runs every benchmark, or those named, and prints Markdown.

A benchmark is a module here with a `main()`. Each gets a process of its own, so that none is
helped or hindered by what another has imported, cached or allocated.
"""

import argparse
import ast
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks.measuring import ROOT, one_thread

PACKAGES = ("onnxstep", "numpy", "onnx", "onnxruntime", "tract", "polygraphy")


def discover() -> dict[str, str]:
    """Return each benchmark's summary by its name. Nothing is imported, since peers are slow to."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        if any(isinstance(each, ast.FunctionDef) and each.name == "main" for each in tree.body):
            found[path.stem] = (ast.get_docstring(tree) or "").partition("\n")[0]
    return found


def describe_machine() -> str:
    versions = []
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    memory = psutil.virtual_memory().total / 1e9
    return (
        f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}. "
        f"Python {platform.python_version()}, {', '.join(versions)}."
    )


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _succeeds(name: str) -> bool:
    code = f"from benchmarks.{name} import main; main()"
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as config:  # keeps our models out of the recent files
        environment = {**one_thread(), "ONNXSTEP_CONFIG": config}
        status = subprocess.call([sys.executable, "-u", "-c", code], cwd=ROOT, env=environment)
    print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return status == 0


def _run_all() -> int:
    known = discover()
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        epilog="\n".join(f"{name}: {summary}" for name, summary in known.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="what to run (default: all)")
    names = parser.parse_args().names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no benchmark '{unknown[0]}'. Choose from {', '.join(known)}")
    print(describe_machine(), flush=True)
    failed = []
    for name in names:
        print(f"\n## {name}\n\n{known[name]}", flush=True)
        if not _succeeds(name):
            failed.append(name)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(_run_all())
