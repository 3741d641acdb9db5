"""Install from the checkout's git URL, which builds the wheel, and serve the example elsewhere."""

import http.cookiejar
import subprocess
import tempfile
import urllib.parse
import urllib.request
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def check_served(url: str) -> None:
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    page = opener.open(url, timeout=60).read().decode()
    if "assets/js/main.js" not in page:
        raise SystemExit("The installed page doesn't load its script.")
    files = [path for path in (CHECKOUT / "assets").rglob("*") if path.is_file()]
    for path in [*(f.relative_to(CHECKOUT).as_posix() for f in files), "plotly.js", "_dash-layout"]:
        opener.open(urllib.parse.urljoin(url, path), timeout=60).read()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        programs = Path(folder, "env", "bin")
        install = [
            programs / "pip",
            "install",
            "--quiet",
            "--no-compile",
            f"git+{CHECKOUT.as_uri()}",
        ]
        subprocess.run(install, check=True)
        command = [programs / "onnxstep", "--no-browser", "--port", "0"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                check_served(server.stdout.readline().strip())
            finally:
                server.terminate()
        (example,) = Path(folder).glob(
            "env/lib/*/site-packages/onnxstep_app/assets/examples/digits.onnx"
        )
        subprocess.run([programs / "onnxstep", "run", example], cwd=folder, check=True)
    print("The wheel installs, serves its assets and runs the example.")


if __name__ == "__main__":
    main()
