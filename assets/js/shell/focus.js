// Keeps the page usable by keyboard: moves between panes and tabs, and never loses the focus.
import { ready } from "./sync.js";

const PANES = ["toolbar", "sidebar", "graph", "drawer", "inspector"];
const CONTROLS = "canvas[tabindex], button:not(:disabled), summary, [tabindex='0']";
const FIELDS = "input, select, textarea";

let isKeyboard = false;
let trail = []; // the focused element, then its ancestors
let outsideDialog = null;

const controlsIn = (root) =>
  [...root.querySelectorAll(CONTROLS)].filter((each) => each.getClientRects().length);

function nextPane(step) {
  const panes = PANES.map((id) => document.getElementById(id));
  const usable = panes.filter((pane) => controlsIn(pane).length);
  const at = usable.findIndex((pane) => pane.contains(document.activeElement));
  const from = at < 0 && step < 0 ? 0 : at;
  controlsIn(usable.at((from + step) % usable.length))[0].focus();
}

function nextTab(tab, step) {
  const tabs = [...tab.parentElement.querySelectorAll(":scope > button.tab")];
  const next = tabs.at((tabs.indexOf(tab) + step) % tabs.length);
  next.focus();
  next.click();
}

/** Single-key shortcuts are off in a field, so Escape is the way out of it. */
function leaveField(field) {
  const cancel = field.form?.querySelector("button[data-view]");
  if (cancel) cancel.click();
  else field.blur();
}

function actionFor({ key, target, shiftKey }) {
  const sideways = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (sideways && target.matches("button.tab")) return () => nextTab(target, sideways);
  if ((key === "Enter" || key === " ") && target.matches("[data-presses]")) {
    return () => target.click();
  }
  if (document.querySelector("dialog[open]")) return null;
  if (key === "F6") return () => nextPane(shiftKey ? -1 : 1);
  return key === "Escape" && target.matches(FIELDS) ? () => leaveField(target) : null;
}

/** A form or a dialog has gone, and has taken the focused element with it. */
function recover() {
  const [lost] = trail;
  if (!isKeyboard || !lost || lost.isConnected || document.activeElement !== document.body) return;
  const wasInDialog = trail.some((each) => each.matches("dialog"));
  const home = trail.find((each) => each.isConnected && controlsIn(each).length);
  trail = [];
  (wasInDialog ? outsideDialog : home && controlsIn(home).at(-1))?.focus({ preventScroll: true });
}

addEventListener("pointerdown", () => (isKeyboard = false), true);
addEventListener("keydown", () => (isKeyboard = true), true);

document.addEventListener("keydown", (event) => {
  const isFree = !event.defaultPrevented && !event.ctrlKey && !event.metaKey && !event.altKey;
  const action = isFree && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("focusin", ({ target }) => {
  trail = [];
  for (let each = target; each; each = each.parentElement) trail.push(each);
  if (!target.closest("dialog")) outsideDialog = target;
});

ready.then(() => {
  const everything = { childList: true, subtree: true };
  // Later than the observers that give a new form's field the focus.
  new MutationObserver(() => queueMicrotask(recover)).observe(document.body, everything);
});
