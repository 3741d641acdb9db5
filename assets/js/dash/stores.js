// @ts-check
// Writes the dcc.Stores that wake Dash's callbacks: this tab's view, and what the quick exchange
// brings. That waits until stepping rests, so that no key has to wait for Dash.
import { notify } from "../shell/notices.js";
import { hasStoppedTapping, isDashBusy, onChanges } from "../shell/sync.js";
import { onTheme, palette } from "../shell/theme.js";
import { onView, view } from "../shell/view.js";

const RETRY_MS = 30;
const PATIENCE_MS = 1000; // for earlier callbacks, whose answers Dash drops if it wakes them again
const LOST_MS = 2000;
const AT_ONCE = ["dialog", "question", "adding"];

/** @type {Map<string, unknown>} */
const due = new Map();
/** @type {Map<string, unknown>} */
const latest = new Map();
let colours = palette();
let isStarted = false;
let isUrgent = false;
let dueSince = 0;
let timer = 0;
/** @type {object | null} */
let ownSelection = null;

export function startStores() {
  isStarted = true;
  noteView();
}

/**
 * Whether a value of the graph's `selection` was written here, and so asks for no change.
 * @param {object} selection
 */
export function isOwnSelection(selection) {
  return JSON.stringify(selection) === JSON.stringify(ownSelection);
}

/** @param {Record<string, unknown>} values */
function queue(values) {
  if (!due.size) dueSince = performance.now();
  for (const [id, value] of Object.entries(values)) due.set(id, value);
  clearTimeout(timer);
  timer = setTimeout(write);
}

function write() {
  const isPatient = isDashBusy() && performance.now() - dueSince < PATIENCE_MS;
  if (!isStarted || !due.size) return;
  if (!isUrgent && (!hasStoppedTapping() || isPatient)) return void (timer = setTimeout(write, RETRY_MS));
  for (const [id, data] of due) {
    latest.set(id, data);
    if (id === "graph") ownSelection = /** @type {object} */ (data);
    setIfChanged(id, id === "graph" ? "selection" : "data", data);
  }
  due.clear();
  isUrgent = false;
}

/**
 * @param {string} id
 * @param {string} name
 * @param {unknown} value
 */
function setIfChanged(id, name, value) {
  const now = window.dash_component_api.getLayout(id)?.props[name] ?? null;
  const text = JSON.stringify(value);
  if (JSON.stringify(now) !== text) window.dash_clientside.set_props(id, { [name]: JSON.parse(text) });
}

function noteView() {
  const { dialog, opening, question = null, adding = null, node = null, tensor = null } = view;
  queue({
    view: { ...view, palette: colours },
    graph: { node, tensor },
    dialog: dialog ? { name: dialog, opening } : null,
    question,
    adding,
  });
}

/** A callback got no answer, so whatever it draws may be out of date. */
function wakeAll() {
  for (const [id, data] of latest) {
    const isRedrawn = id !== "graph" && !AT_ONCE.includes(id);
    const isUndrawn = id === "dialog" && !document.querySelector("dialog[open]");
    if (isRedrawn || isUndrawn) window.dash_clientside.set_props(id, { data });
  }
}

onView((/** @type {string[]} */ changed) => {
  isUrgent ||= changed.some((key) => AT_ONCE.includes(key));
  noteView();
});

onTheme(() => {
  colours = palette();
  noteView();
});

onChanges("stores", (/** @type {Record<string, any>} */ stores) => {
  for (const [id, value] of Object.entries(stores)) {
    if (value?.error) notify(value.error, "error");
    else queue({ [id]: value });
  }
});

let lostTimer = 0;
addEventListener("lostrefresh", () => {
  clearTimeout(lostTimer);
  lostTimer = setTimeout(wakeAll, LOST_MS);
});
