// Puts the graph pane, the outline and the search box into the page.

import { onKey } from "../shell/keys.js";
import { onTheme } from "../shell/theme.js";
import { graphCanvas, measureStage } from "./canvas.js";
import { bar, remarks } from "./controls.js";
import { element } from "./dom.js";
import { followRun } from "./following.js";
import { listenToKeys } from "./keys.js";
import { Minimap } from "./minimap.js";
import { outline } from "./outline.js";
import { Pane } from "./pane.js";
import { listenToPointer } from "./pointer.js";
import { search } from "./search.js";
import { shareSelection } from "./selection.js";
import { tooltip } from "./tooltip.js";

const pane = new Pane();
pane.preload();
mount();

function mount() {
  pane.root = document.getElementById("graph");
  pane.stage = element("div", { class: "graph-stage" });
  const minimap = new Minimap(pane);
  const canvas = graphCanvas(pane);
  pane.stage.append(canvas, minimap.element, remarks(pane), tooltip(pane, canvas));
  pane.root.append(bar(pane), pane.stage);
  measureStage(pane); // the opening view may be chosen before the first frame
  listenToPointer(pane, canvas);
  listenToKeys(pane, canvas);

  const heading = element("h2", { class: "heading" }, "Outline");
  const tree = element("div", { class: "outline-section" }, heading, outline(pane));
  const [field, results] = search(pane, tree);
  document.getElementById("search").append(field);
  document.getElementById("outline").append(results, tree);
  onKey("/", () => field.querySelector("input").select());

  onTheme(() => pane.themeChanged());
  pane.start();
  followRun(pane);
  shareSelection(pane);
  // The canvas has no elements to find, so scripts that drive the page ask this instead.
  pane.root.pane = pane;
}
