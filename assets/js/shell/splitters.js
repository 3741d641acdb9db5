// Lets the panes be resized, by dragging or by the arrow keys, and remembers their sizes.
import { ready } from "./sync.js";

const PANES = {
  sidebar: { size: "offsetWidth", along: "clientX", sign: 1, least: 160 },
  inspector: { size: "offsetWidth", along: "clientX", sign: -1, least: 300 },
  drawer: { size: "offsetHeight", along: "clientY", sign: -1, least: 36 },
};
const ARROWS = { ArrowLeft: -16, ArrowUp: -16, ArrowRight: 16, ArrowDown: 16 };

const keyOf = (id) => `onnxstep.size.${id}`;

function setSize(id, pixels) {
  const chosen = Math.max(PANES[id].least, pixels);
  document.documentElement.style.setProperty(`--${id}-size`, `${chosen}px`);
  localStorage.setItem(keyOf(id), chosen);
}

function addSplitter(id, { size, along, sign }) {
  const pane = document.getElementById(id);
  const resize = (pixels) => setSize(id, pixels);
  const splitter = Object.assign(document.createElement("div"), { tabIndex: 0 });
  Object.assign(splitter, { className: `splitter of-${id}`, role: "separator" });
  splitter.ariaLabel = `Resize the ${id}`;
  splitter.onpointerdown = (down) => {
    const start = pane[size];
    down.preventDefault();
    splitter.setPointerCapture(down.pointerId);
    splitter.onpointermove = (move) => resize(start + sign * (move[along] - down[along]));
  };
  splitter.onlostpointercapture = () => (splitter.onpointermove = null);
  splitter.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    resize(pane[size] + sign * ARROWS[event.key]);
  };
  (id === "drawer" ? pane : document.getElementById("app")).append(splitter);
}

for (const id of Object.keys(PANES)) {
  if (localStorage.getItem(keyOf(id))) setSize(id, Number(localStorage.getItem(keyOf(id))));
}
ready.then(() => Object.entries(PANES).forEach(([id, pane]) => addSplitter(id, pane)));
