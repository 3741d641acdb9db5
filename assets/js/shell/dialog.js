// Shows the dialog that the view names, and focuses a field that a panel has just added.
import { ready } from "./sync.js";
import { onView, setView, view } from "./view.js";

const dismiss = () => setView({ dialog: null });
const isWanted = (dialog) => dialog.dataset.opening === view.opening;

function show(dialog) {
  dialog.showModal();
  dialog.oncancel = dismiss;
  dialog.onmousedown = ({ target }) => target === dialog && dismiss();
  dialog.onclose = () => isWanted(dialog) && dismiss(); // not every close comes with a "cancel"
}

function present(added) {
  if (added.matches("dialog") && isWanted(added)) show(added);
  added.querySelector("[data-focus]")?.focus();
}

// A dialog closes without waiting for the server, so that it swallows no key. Each opening gets a
// name, since closing and opening again within one exchange would otherwise be no change.
onView((changed) => {
  if (!changed.includes("dialog")) return;
  setView({ opening: Math.random().toString(36).slice(2) });
  document.querySelector("dialog")?.close();
});

ready.then(() => {
  const observer = new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes]);
    added.filter((node) => node instanceof Element && node.isConnected).forEach(present);
  });
  for (const id of ["slot-dialog", "debugging"]) {
    observer.observe(document.getElementById(id), { childList: true, subtree: true });
  }
});
