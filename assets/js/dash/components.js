// @ts-check
// Our own Dash components. web/components.py has their other halves, and says what each is for.
import { mountPictures } from "../inspector/index.js";
import { chooseFiles, onDrop } from "../shell/files.js";
import { caughtUp, markReady } from "../shell/sync.js";
import { select } from "../shell/view.js";
import { GridState } from "./grid.js";
import { Live, LiveInput } from "./live.js";
import { Name } from "./name.js";
import { showOutcome } from "./outcomes.js";
import { isOwnSelection } from "./stores.js";

const { createElement, useEffect, useLayoutEffect, useRef } = window.React;

/** @typedef {(props: object) => void} SetProps */

/** @param {{outcome: import("./outcomes.js").Outcome | null}} props */
function Exchange({ outcome }) {
  useLayoutEffect(() => {
    document.querySelector("#app.opening")?.remove();
    markReady();
  }, []);
  useEffect(() => {
    // A move clears the selection, so a change of the view must come after that.
    if (outcome) caughtUp().then(() => showOutcome(outcome));
  }, [outcome]);
  return null;
}

/** @param {{id: string, selection: {node: any, tensor: any} | null}} props */
function GraphCanvas({ id, selection }) {
  useEffect(() => {
    if (selection && !isOwnSelection(selection)) select(selection.node, selection.tensor);
  }, [selection]);
  return useAdopted(id);
}

function GraphOutline() {
  return useAdopted("search", "outline");
}

/**
 * Return a place for elements that the graph's scripts filled while Dash was starting.
 * @param {string[]} ids
 */
function useAdopted(...ids) {
  const place = useRef(/** @type {Element | null} */ (null));
  useLayoutEffect(() => {
    const focused = /** @type {HTMLElement | null} */ (document.activeElement);
    place.current?.append(...ids.flatMap((id) => document.getElementById(id) ?? []));
    focused?.focus();
  }, []);
  return createElement("div", { ref: place, className: "slot" });
}

/** @param {{feed: string}} props */
function TensorPictures({ feed }) {
  const element = useRef(null);
  useLayoutEffect(() => mountPictures(element.current, feed), [feed]);
  return createElement("div", { ref: element, className: "tensor-pictures" });
}

/** @param {{setProps: SetProps}} props */
function DropTarget({ setProps }) {
  useEffect(() => onDrop((/** @type {object} */ dropped) => setProps({ dropped })));
  return null;
}

/** @param {{label: string, into: string | object}} props */
function FileChooser({ label, into }) {
  const input = createElement("input", {
    type: "file",
    multiple: true,
    className: "unseen",
    "aria-label": `Choose a file: ${label}`,
    onChange: (event) => chooseFiles(event.target),
  });
  const attributes = { className: "button", "data-into": JSON.stringify(into) };
  return createElement("label", attributes, "Choose…", input);
}

/** @param {{name: string}} props */
function Icon({ name }) {
  const symbol = createElement("use", { href: `#icon-${name}` });
  return createElement("svg", { className: "icon", "aria-hidden": true }, symbol);
}

window.onnxstep = {
  DropTarget,
  Exchange,
  FileChooser,
  GraphCanvas,
  GraphOutline,
  GridState,
  Icon,
  Live,
  LiveInput,
  Name,
  TensorPictures,
};
