// Builds elements. Children are only ever elements or text, so no name is read as markup.

const isShown = (value) => value !== false && value !== null && value !== undefined;

export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isShown(value)) element.setAttribute(name, value);
  }
  fill(element, children);
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
}
