// Single-key shortcuts. They are off while the user types, or while a dialog is open.

const handlers = new Map();
const TYPING = "input:not([type=range], [type=checkbox]), textarea, select";

export function onKey(key, handler) {
  handlers.set(key, handler);
}

document.addEventListener("keydown", (event) => {
  const handler = handlers.get(event.key);
  if (!handler || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (event.target.closest(TYPING) || document.querySelector("dialog[open]")) return;
  if (event.target.type === "range" && event.key.length > 1) return; // arrows move the slider
  event.preventDefault();
  handler(event);
});
