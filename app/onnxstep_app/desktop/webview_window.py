"""The program that shows pywebview's window. `window.py` starts it."""

import os

from onnxstep_app.desktop.window import HEIGHT, WIDTH

SCREEN_SHARE = 0.9


def main() -> None:
    import webview

    webview.settings["ALLOW_DOWNLOADS"] = True
    # It is centred, so on a small screen its title bar would be out of reach.
    width = min([WIDTH, *(int(SCREEN_SHARE * screen.width) for screen in webview.screens)])
    height = min([HEIGHT, *(int(SCREEN_SHARE * screen.height) for screen in webview.screens)])
    webview.create_window(
        "onnxstep", os.environ["ONNXSTEP_URL"], width=width, height=height, text_select=True
    )
    webview.start()


if __name__ == "__main__":
    main()
