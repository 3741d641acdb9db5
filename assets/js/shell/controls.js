// Gives meaning to the data attributes of web/controls.py:
//   data-action, data-arguments  send an action on a click, or with a field's value as it changes
//   data-view                    change the view state on a click
//   data-download                save what a query answers, with data-arguments
import { download } from "./files.js";
import { send } from "./sync.js";
import { setView } from "./view.js";

const argumentsOf = (element) => JSON.parse(element.dataset.arguments ?? "{}");

document.addEventListener("click", ({ target }) => {
  const element = target.closest("[data-action], [data-view], [data-download]");
  if (!element || element.matches("input, select")) return;
  const { view, action, download: file } = element.dataset;
  if (view) setView(JSON.parse(view));
  if (action) send(action, argumentsOf(element));
  if (file) download(file, argumentsOf(element));
});

// Disabling a button while its callback runs would take the focus from it.
addEventListener(
  "click",
  (event) => event.target.closest?.("[aria-disabled=true]") && event.stopPropagation(),
  true,
);

// A form is sent by its button's callback, and not by the browser.
document.addEventListener("submit", (event) => event.preventDefault());

function commit(field) {
  delete field.dataset.typed;
  const { action } = field.dataset;
  const value = field.type === "checkbox" ? field.checked : field.value;
  if (action) send(action, { ...argumentsOf(field), value });
}

document.addEventListener("change", ({ target }) => target.type !== "range" && commit(target));

document.addEventListener("input", ({ target }) => {
  if (target.type === "range") commit(target);
  else target.dataset.typed = "";
});
