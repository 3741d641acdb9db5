// Keeps three things the same: the canvas's selection, the page's, and the URL's fragment.

import { onFeed, query } from "../shell/sync.js";
import { onView, select, setView, view } from "../shell/view.js";

export function shareSelection(pane) {
  let isOurs = false;
  let isLinked = false;
  let chosen = []; // for each graph around the selection, its prefix without and with iterations
  const linked = readLink();

  pane.addEventListener("select", () => {
    const names = namesOf(pane.sheet, chosen);
    isOurs = true;
    if (names) select(...names);
    isOurs = false;
  });

  onView((changed) => {
    if (!pane.sheet) return;
    if (changed.includes("node") || changed.includes("tensor")) {
      writeLink();
      if (!isOurs) showSelection(pane, true);
    }
    // Any panel can ask for a highlight, by setting `highlight` to "up" or "down".
    const { highlight } = view;
    if (highlight) pane.enqueue(() => pane.highlight(highlight));
    // Another model starts the view afresh.
    if (highlight || view.graph !== pane.sheet.id)
      setView({ highlight: null, graph: pane.sheet.id });
  });

  // The first answer from the server may reset the view, so the link is followed after that.
  onFeed("graph_run", (feed) => {
    ({ chosen } = feed);
    if (isLinked) return;
    isLinked = true;
    pane.enqueue(() => {
      const isKept = String(linked) === String([view.node, view.tensor]);
      if (linked.some(Boolean) && !isKept) select(...linked);
      else showSelection(pane, !pane.wasRestored);
    });
  });
  addEventListener("hashchange", () => select(...readLink()));
}

/** The selection as the page names it: a node and one of its tensors, or a tensor's address. */
function namesOf({ structure, selected, selectedTensor, facts }, chosen) {
  if (structure.isGroup(selected)) return null;
  // Until the run steps into ONNX's definition of an operator, the page knows only the operator.
  if (structure.isDefinition && !facts.made?.epoch) return [structure.trail.at(-1).address];
  const tensor = structure.tensors[selectedTensor] ?? null;
  const [plain, numbered] = chosen.find(([each]) => structure.prefix.startsWith(each)) ?? ["", ""];
  const address = (item) => numbered + structure.address(structure.names[item]).slice(plain.length);
  if (structure.isStep(selected)) return [address(selected), tensor];
  if (structure.kinds[selected] !== "capture") return [null, address(selected)];
  // A value from outside has no iteration in its own address, so a step that reads it keeps that.
  const reader = structure.consumersOf(selected).find((item) => structure.isStep(item));
  return [numbered && reader !== undefined ? address(reader) : null, structure.names[selected]];
}

function showSelection(pane, moves) {
  const { node = null, tensor = null } = view;
  const isStale = () => node !== (view.node ?? null) || tensor !== (view.tensor ?? null);
  if (!node && !tensor) return pane.sheet && pane.markSelected(null);
  pane.enqueue(async () => {
    if (isStale()) return;
    const found = await query("graph_locate", { node, tensor });
    if (found.model !== pane.sheet.model) await pane.changeModel();
    if (isStale() || (!moves && found.graph !== pane.sheet.id)) return;
    await pane.showGraph(found.graph);
    pane.markSelected(found.item, found.tensor);
    if (moves && found.item !== null) await pane.reveal(found.item);
  });
}

function readLink() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return [fields.get("node"), fields.get("tensor")];
}

function writeLink() {
  const field = (key) => `${key}=${encodeURIComponent(view[key]).replaceAll("%2F", "/")}`;
  const hash = ["node", "tensor"]
    .filter((key) => view[key])
    .map(field)
    .join("&");
  history.replaceState(null, "", location.pathname + location.search + (hash && `#${hash}`));
}
