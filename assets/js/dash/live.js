// @ts-check
// The panes that a step paints. They hold Dash's components, but as plain React elements: Dash's
// own wrapper subscribes each component to its store, which would take longer than the whole step.
import { onChanges } from "../shell/sync.js";

const { Fragment, createElement, useLayoutEffect, useMemo, useRef, useState } = window.React;

/** @typedef {{namespace: string, type: string, props: {children?: Content}}} Described */
/** @typedef {Described | string | number | boolean | null | Content[]} Content */

/** @type {Map<string, (content: Content) => void>} */
const panes = new Map();

/** @type {Record<string, Content>} */
const latest = {};

onChanges("panes", (/** @type {Record<string, Content>} */ contents) => {
  Object.assign(latest, contents);
  // At once, so that the same frame shows them and the graph's step.
  window.ReactDOM.flushSync(() => {
    for (const [name, content] of Object.entries(contents)) panes.get(name)?.(content);
  });
});

/** @param {{name: string}} props */
export function Live({ name }) {
  const [content, setContent] = useState(/** @type {Content} */ (latest[name] ?? null));
  useLayoutEffect(() => {
    panes.set(name, setContent);
    return () => void (panes.get(name) === setContent && panes.delete(name));
  }, [name]);
  return useMemo(() => createElement("div", { className: "slot" }, drawn(content)), [content]);
}

/**
 * @param {Content} content
 * @returns {import("react").ReactNode}
 */
function drawn(content) {
  if (content === null || typeof content !== "object") return content;
  if (Array.isArray(content)) return createElement(Fragment, null, ...content.map(drawn));
  const { children = null, ...props } = content.props;
  const isOurs = content.namespace === "onnxstep";
  const type = isOurs ? window.onnxstep[content.type] : content.type.toLowerCase();
  return createElement(type, props, drawn(children));
}

/**
 * A field belongs to the user: the server's value is taken only when that changes.
 * @param {{tag: string, value?: string | number, checked?: boolean, max?: number, children?: any}} props
 */
export function LiveInput({ tag, value, checked, children, ...props }) {
  const element = useRef(/** @type {HTMLInputElement | null} */ (null));
  useLayoutEffect(() => {
    const field = /** @type {HTMLInputElement} */ (element.current);
    const isInUse = field.matches(field.type === "range" ? ":active" : "input:focus[data-typed]");
    if (value !== undefined && !isInUse) field.value = String(value);
  }, [value, props.max]);
  useLayoutEffect(() => {
    if (element.current && checked !== undefined) element.current.checked = checked;
  }, [checked]);
  const text = tag === "select" ? {} : { autoComplete: "off", spellCheck: false };
  return createElement(tag, { ...text, ...props, ref: element }, children);
}
