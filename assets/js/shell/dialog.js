// Makes the dialogs of web/dialogs.py modal, and focuses a field that a form has just added.
import { ready } from "./sync.js";
import { onView, setView, view } from "./view.js";

const isWanted = ({ dataset }) => [view.opening, view.question?.token].includes(dataset.opening);

function show(dialog) {
  const dismiss = () => setView({ [dialog.dataset.viewKey]: null });
  dialog.showModal();
  dialog.oncancel = ({ target }) => target === dialog && dismiss(); // a file chooser's bubbles
  dialog.onmousedown = ({ target }) => target === dialog && dismiss();
  dialog.onclose = () => isWanted(dialog) && dismiss(); // not every close comes with a "cancel"
}

function present(added) {
  if (added.matches("dialog") && isWanted(added)) show(added);
  const marked = added.querySelector("[data-focus]:not([hidden] *)");
  (marked?.querySelector("input") ?? marked)?.focus();
}

// A dialog closes without waiting for the server, so that it swallows no key. Each opening gets a
// name, since closing and opening again before the server answers would otherwise be no change.
onView((changed) => {
  if (changed.includes("dialog")) setView({ opening: Math.random().toString(36).slice(2) });
  if (!changed.includes("opening") && !changed.includes("question")) return;
  const open = [...document.querySelectorAll("dialog[open]")];
  for (const dialog of open.reverse()) if (!isWanted(dialog)) dialog.close();
});

ready.then(() => {
  const observer = new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes]);
    added.filter((node) => node instanceof Element && node.isConnected).forEach(present);
  });
  for (const place of document.querySelectorAll("#dialog-box, #question-box, .adder")) {
    observer.observe(place, { childList: true });
  }
});
