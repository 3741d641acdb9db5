// The Dash component that draws a panel from the plain data of web/elements.py.

const { createElement, useLayoutEffect, useMemo, useRef, useState } = window.React;
const { flushSync } = window.ReactDOM;
const widgets = new Map();
const slots = new Map();
const undrawn = {};
const FIELDS = new Set(["input", "select", "textarea"]);
const CLICKS = ["data-view", "data-action", "data-download"];

/**
 * Let Python's `widget(kind, **data)` be drawn by script. `create(element)` returns
 * `{update?(data), destroy?()}`, and the element is kept for as long as it keeps its place.
 */
export function defineWidget(kind, create) {
  widgets.set(kind, create);
}

function Widget({ kind, classes, data }) {
  const element = useRef();
  const instance = useRef();
  useLayoutEffect(() => {
    instance.current = widgets.get(kind)(element.current);
    return () => instance.current.destroy?.();
  }, []);
  useLayoutEffect(() => void instance.current.update?.(data), [JSON.stringify(data)]);
  return createElement("div", { ref: element, className: `${kind} ${classes}` });
}

/** A field belongs to the user: the server's value is taken only when that changes. */
function Field({ tag, value, checked, children, ...props }) {
  const element = useRef();
  useLayoutEffect(() => {
    const field = element.current;
    const isInUse = field.matches(field.type === "range" ? ":active" : "input:focus[data-typed]");
    if (value !== undefined && !isInUse) field.value = value;
  }, [value, props.max]);
  useLayoutEffect(() => {
    if (checked !== undefined) element.current.checked = checked;
  }, [checked]);
  const text = tag === "select" ? {} : { autoComplete: "off", spellCheck: false };
  return createElement(tag, { ...text, ...props, ref: element }, children);
}

/** Whatever answers a click can also be reached by Tab, and pressed; see focus.js. */
function reachable({ tag, props }) {
  const isClickable = CLICKS.some((name) => name in props) && tag !== "button" && tag !== "form";
  return isClickable ? { tabIndex: 0, "data-presses": "", ...props } : props;
}

function draw(node) {
  if (node === null || typeof node === "string") return node;
  if (node.widget) return createElement(Widget, { ...node, kind: node.widget, key: node.widget });
  const children = node.children.map(draw);
  if (!FIELDS.has(node.tag)) return createElement(node.tag, reachable(node), ...children);
  return createElement(Field, { ...node.props, tag: node.tag }, ...children);
}

/**
 * Draw panels, given by the name of their slot, before returning. Those named in
 * `later` wait for the frame after the next, so that they don't hold that one up.
 */
export function fillSlots(panels, later = []) {
  Object.assign(undrawn, panels);
  flushSync(() => {
    for (const name of Object.keys(undrawn).filter((each) => !later.includes(each))) {
      slots.get(`slot-${name}`)(undrawn[name]);
      delete undrawn[name];
    }
  });
  if (later.length) requestAnimationFrame(() => requestAnimationFrame(() => fillSlots({})));
}

function Slot({ id }) {
  const [content, setContent] = useState(null);
  slots.set(id, setContent);
  const drawn = useMemo(() => draw(content), [content]);
  return createElement("div", { id, className: "slot" }, drawn);
}

window.onnxstep = { ...window.onnxstep, Slot };
