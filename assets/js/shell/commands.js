// The keys that move the run. After a move, the selection follows the run again.
import { onKey } from "./keys.js";
import { onFeed, running, send } from "./sync.js";
import { select, setView } from "./view.js";

const MOVES = {
  n: "step",
  p: "step_back",
  s: "step_into",
  r: "step_out",
  R: "restart",
  "]": "step_call",
  "[": "step_call_back",
};

function move(name) {
  select();
  send(name);
}

for (const [key, name] of Object.entries(MOVES)) onKey(key, () => move(name));
onKey("c", (event) => event.repeat || (running ? send("pause") : move("resume")));
onKey("C", (event) => event.repeat || move("reverse"));
onKey("b", (event) => event.repeat || send("toggle_breakpoint"));
onKey("t", (event) => event.repeat || send("run_to"));
onKey("?", () => setView({ dialog: "help" }));

let lastStop;
onFeed("stop", ({ stop, title }) => {
  if (lastStop !== undefined && stop !== lastStop) select();
  lastStop = stop;
  if (document.title !== title) document.title = title;
});
