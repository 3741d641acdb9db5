// The search box in the side bar, and its results.

import { query } from "../shell/sync.js";
import { element, icon } from "./dom.js";
import { counted } from "./text.js";

/** `rest` is hidden while there are results to show in its place. */
export function search(pane, rest) {
  const input = element("input", {
    id: "graph-search",
    type: "text",
    placeholder: "Search the graph",
    title: "Search by name, operator, tensor or shape",
    "aria-label": "Search by name, operator, tensor or shape",
    role: "combobox",
    "aria-controls": "graph-results",
    "aria-expanded": false,
    autocomplete: "off",
    spellcheck: "false",
  });
  const summary = element("div", { class: "heading", role: "status" });
  const list = element("div", { id: "graph-results", class: "outline-tree", role: "listbox" });
  const results = element("div", { class: "outline-section", hidden: "" }, summary, list);
  let [active, asked] = [-1, ""];
  let model = null;
  let answer = Promise.resolve();

  const choose = (place) => {
    const rows = [...list.children];
    if (!rows.length) return;
    active = (place + rows.length) % rows.length;
    rows.forEach((row, i) => (row.ariaSelected = i === active));
    rows[active].scrollIntoView({ block: "nearest" });
    go(pane, rows[active].match);
  };

  const update = async () => {
    const text = input.value.trim();
    if (text === asked) return;
    const graph = pane.sheet?.id ?? 0;
    const found = text ? await query("graph_search", { query: text, graph }) : null;
    asked = text;
    active = -1;
    [results.hidden, rest.hidden, input.ariaExpanded] = [!found, Boolean(found), Boolean(found)];
    summary.textContent = found ? summarise(found) : "";
    list.replaceChildren(...(found?.matches ?? []).map((match, i) => row(match, () => choose(i))));
  };

  const refresh = () => (answer = answer.then(update).catch((error) => pane.report(error)));
  input.addEventListener("input", refresh);
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.shiftKey ? -1 : 1 }[event.key];
    if (step) {
      event.preventDefault();
      answer.then(() => choose(active < 0 && step < 0 ? -1 : active + step));
    } else if (event.key === "Escape") {
      input.value = "";
      input.blur();
      refresh();
    }
  });
  pane.addEventListener("sheet", () => {
    if (model !== pane.sheet.model) [model, asked] = [pane.sheet.model, null];
    refresh(); // the results shown may be of a model that has gone
  });
  const field = element(
    "label",
    { class: "outline-search" },
    icon("search"),
    input,
    element("kbd", {}, "/"),
  );
  return [field, results];
}

function summarise({ matches, total }) {
  if (!total) return "Nothing found";
  return total > matches.length
    ? `First ${matches.length} of ${total.toLocaleString("en")}`
    : counted(total, "result");
}

function row(match, onclick) {
  const made = element(
    "div",
    { class: "outline-result", role: "option", title: match.name, onclick },
    element("span", { class: "outline-name" }, match.title),
    element("span", { class: "outline-count" }, match.shape),
    element("span", { class: "outline-path" }, element("bdi", {}, match.name)),
  );
  return Object.assign(made, { match });
}

function go(pane, { graph, item, tensor }) {
  pane.enqueue(async () => {
    await pane.showGraph(graph);
    pane.select(item, tensor);
    await pane.reveal(item);
  });
}
