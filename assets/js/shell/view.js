// This tab's own state: the selection and view options. It goes to the server with each request.

const KEY = "onnxstep.view";
const listeners = [];
const saved = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");

export const view = saved.view ?? {};
/** The id of the model that `view` is about. */
export let viewedModel = saved.model ?? null;

export function setView(patch) {
  const changed = Object.keys(patch).filter(
    (key) => JSON.stringify(view[key] ?? null) !== JSON.stringify(patch[key] ?? null),
  );
  if (!changed.length) return;
  Object.assign(view, patch);
  announce(changed);
}

/** Start over for another model. */
export function resetView(model, start) {
  const changed = Object.keys({ ...view, ...start });
  for (const key of Object.keys(view)) delete view[key];
  Object.assign(view, start);
  viewedModel = model;
  announce(changed);
}

/** Call `listener(changedKeys)` after each change. */
export function onView(listener) {
  listeners.push(listener);
}

/** Select a node or a tensor by address. With neither, the selection follows the run. */
export function select(node = null, tensor = null) {
  setView({ node, tensor, card: false });
}

function announce(changed) {
  sessionStorage.setItem(KEY, JSON.stringify({ view, model: viewedModel }));
  for (const listener of listeners) listener(changed);
}
