// The drop-down menus of web/controls.py: one is open at a time, and each works by keyboard.

const ITEMS = ".menu-items :is(button, input, select):not(:disabled)";

function close(menu) {
  const hadFocus = menu.contains(document.activeElement);
  menu.open = false;
  if (hadFocus) menu.querySelector("summary").focus();
}

function closeAll(except = null) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== except) close(menu);
}

function moveFocus(menu, key) {
  const items = [...menu.querySelectorAll(ITEMS)];
  const at = items.indexOf(document.activeElement);
  const next = { ArrowDown: at + 1, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[key];
  if (next === undefined) return false;
  menu.open = true;
  items.at(next % items.length)?.focus();
  return true;
}

document.addEventListener("click", ({ target }) => {
  closeAll(target.closest(".menu-item") ? null : target.closest(".menu"));
});

document.addEventListener("focusin", ({ target }) => closeAll(target.closest(".menu")));

document.addEventListener("keydown", (event) => {
  const menu = event.target.closest(".menu");
  if (event.key === "Escape") closeAll();
  else if (menu && !event.target.matches("input, select") && moveFocus(menu, event.key)) {
    event.preventDefault();
  }
});
