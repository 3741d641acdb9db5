// The search box in the side bar, and its results.

import { query } from "../shell/sync.js";
import { select } from "../shell/view.js";
import { element, icon } from "./dom.js";
import { Names } from "./names.js";
import { counted, fitShape, measure, onWidth } from "./text.js";

const PADDING = 26; // pixels beside a result's name; see graph.css
const GAP = 6;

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
  const more = element("button", { class: "outline-more", type: "button", hidden: "" });
  const results = element("div", { class: "outline-section", hidden: "" }, summary, list, more);
  let [active, asked, total] = [-1, "", 0];
  let graph = 0; // that was on screen when the search began, and so comes first
  let room = null;
  let model = null;
  let answer = Promise.resolve();

  const fitNames = () => {
    const names = new Names([...list.children].map(({ match }) => match.name));
    for (const { match, children } of room ? list.children : []) {
      const [font, width] = [room.font("11px"), room.width - PADDING];
      const beside = width - measure(match.title, room.font()) - GAP;
      const shape = fitShape(match.shape, font, [beside]) ?? fitShape(match.shape, font, [width]);
      children[1].textContent = shape?.text ?? match.shape;
      children[2].firstChild.textContent = names.fit(match.name, font, width);
    }
  };
  onWidth(list, (width, font) => {
    room = { width, font };
    fitNames();
  });

  const show = (found) => {
    const start = list.children.length;
    list.append(...found.matches.map((match, i) => row(match, () => choose(start + i))));
    ({ total } = found);
    summary.textContent = total ? counted(total, "result") : "Nothing found";
    more.hidden = list.children.length >= total;
    more.textContent = `Show more (${(total - list.children.length).toLocaleString("en")} left)`;
    fitNames();
  };

  const extend = async () => {
    const start = list.children.length;
    if (start < total) show(await query("graph_search", { query: asked, graph, start }));
  };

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
    graph = pane.sheet?.id ?? 0;
    const found = text ? await query("graph_search", { query: text, graph }) : null;
    asked = text;
    active = -1;
    [results.hidden, rest.hidden, input.ariaExpanded] = [!found, Boolean(found), Boolean(found)];
    list.replaceChildren();
    show(found ?? { total: 0, matches: [] });
  };

  const inTurn = (task) => (answer = answer.then(task).catch((error) => pane.report(error)));
  const refresh = () => inTurn(update);
  more.addEventListener("click", () => inTurn(extend));
  input.addEventListener("input", refresh);
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.shiftKey ? -1 : 1 }[event.key];
    if (step) {
      event.preventDefault();
      inTurn(async () => {
        if (active + step >= list.children.length) await extend();
        choose(active < 0 && step < 0 ? -1 : active + step);
      });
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

function go(pane, { graph, item, tensor, address }) {
  if (item === null) return select(null, address); // a weight that no step reads has no box
  pane.enqueue(async () => {
    await pane.showGraph(graph);
    pane.select(item, tensor);
    await pane.reveal(item);
  });
}
