// Builds elements. Strings become text nodes, so a model's names are never read as markup.

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(made.style, value);
    else if (value !== null && value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

/** One of the symbols in assets/icons.svg. */
export function icon(name) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  const use = svg.appendChild(document.createElementNS(svg.namespaceURI, "use"));
  use.setAttribute("href", `#icon-${name}`);
  return svg;
}

/** Replace an element's children, but only if what they show has changed. */
export function redraw(container, state, build) {
  const key = JSON.stringify(state);
  if (container.shownState === key) return;
  container.shownState = key;
  container.replaceChildren(...build().filter(Boolean));
}
