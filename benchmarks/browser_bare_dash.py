"""The least that a Dash page can do for a key: one callback that changes one text."""

import sys

import dash
import waitress
from dash import Input, Output, dcc, html

_KEY = """<script>
let count = 0;
addEventListener("keydown", () => dash_clientside.set_props("key", { data: ++count }));
</script>"""


def serve() -> None:
    app = dash.Dash(__name__, update_title=None)
    app.index_string = app.index_string.replace("</body>", f"{_KEY}</body>")
    app.layout = html.Div([dcc.Store(id="key"), html.Div("0", id="status")])
    app.callback(Output("status", "children"), Input("key", "data"), prevent_initial_call=True)(str)
    server = waitress.create_server(app.server, host="127.0.0.1", port=int(sys.argv[-1]))
    print(f"http://127.0.0.1:{server.effective_port}/", flush=True)
    server.run()


if __name__ == "__main__":
    serve()
