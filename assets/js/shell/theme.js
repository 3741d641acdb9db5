// Light or dark: the system's choice until the user makes one.

const KEY = "onnxstep.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const listeners = new Set();

/** Return a colour of css/base.css by its name, such as "accent". */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Return every colour and font that the style sheets name, for charts that the server makes. */
export function palette() {
  const rules = [...document.getElementById("styles").sheet.cssRules];
  const names = rules.filter((rule) => rule.selectorText === ":root").flatMap(({ style }) => [...style]);
  const ours = names.filter((name) => /^--(?!graph|Dash)/.test(name)).map((name) => name.slice(2));
  return Object.fromEntries(ours.map((name) => [name, colour(name)]));
}

const isDark = () => document.documentElement.dataset.theme === "dark";

/** Call `listener` after each change of theme. Returns a function that stops that. */
export function onTheme(listener) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function apply() {
  const theme = localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  for (const listener of listeners) listener();
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  localStorage.setItem(KEY, isDark() ? "light" : "dark");
  apply();
});
system.addEventListener("change", apply);
apply();
