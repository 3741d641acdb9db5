// A pop-up menu. An entry is {label, run, key?, checked?}, or null for a rule.

import { element, icon } from "./dom.js";

export function openMenu(root, entries, { x, y }) {
  const opener = document.activeElement;
  const close = () => {
    opener?.focus({ preventScroll: true });
    backdrop.remove();
  };
  const menu = element(
    "div",
    { class: "graph-menu", role: "menu", onkeydown: (event) => move(menu, event, close) },
    ...entries.map((entry) => (entry ? menuItem(entry, close) : element("hr"))),
  );
  const backdrop = element("div", { class: "graph-backdrop" }, menu);
  backdrop.addEventListener("pointerdown", (event) => event.target === backdrop && close());
  backdrop.addEventListener("contextmenu", (event) => event.preventDefault());
  root.append(backdrop);
  menu.style.left = `${Math.max(4, Math.min(x, innerWidth - menu.offsetWidth - 4))}px`;
  menu.style.top = `${Math.max(4, Math.min(y, innerHeight - menu.offsetHeight - 4))}px`;
  menu.querySelector("button")?.focus();
}

function menuItem({ label, run, key, checked }, close) {
  const onclick = () => {
    close();
    run();
  };
  const role = checked === undefined ? "menuitem" : "menuitemcheckbox";
  return element(
    "button",
    { role, "aria-checked": checked, onclick },
    checked !== undefined && icon("check"),
    element("span", {}, label),
    key && element("kbd", { "aria-hidden": true }, key),
  );
}

function move(menu, event, close) {
  event.stopPropagation();
  if (event.key === "Escape" || event.key === "Tab") return close();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = [...menu.querySelectorAll("button")];
  buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length).focus();
}
