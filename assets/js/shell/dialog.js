// Shows the dialog that the view names, and focuses a field that a panel has just added.
import { ready } from "./sync.js";
import { setView } from "./view.js";

function present(added) {
  const dialog = added.matches("dialog") && added;
  if (dialog) {
    dialog.showModal();
    dialog.onclose = () => setView({ dialog: null });
    dialog.onmousedown = ({ target }) => target === dialog && dialog.close();
  }
  added.querySelector("[data-focus]")?.focus();
}

ready.then(() => {
  const observer = new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes]);
    added.filter((node) => node instanceof Element && node.isConnected).forEach(present);
  });
  for (const id of ["slot-dialog", "debugging"]) {
    observer.observe(document.getElementById(id), { childList: true, subtree: true });
  }
});
