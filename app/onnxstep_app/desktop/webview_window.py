"""The program that shows pywebview's window. `window.py` starts it."""

import os

from onnxstep_app.desktop.window import HEIGHT, WIDTH


def main() -> None:
    import webview

    webview.settings["ALLOW_DOWNLOADS"] = True
    webview.create_window(
        "onnxstep", os.environ["ONNXSTEP_URL"], width=WIDTH, height=HEIGHT, text_select=True
    )
    webview.start()


if __name__ == "__main__":
    main()
