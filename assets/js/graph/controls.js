// The bar of buttons over the canvas, with the trail, and the remarks in its corner.

import { view } from "../shell/view.js";
import { colourMenu, exportMenu, viewMenu } from "./actions.js";
import { element, icon, redraw } from "./dom.js";
import { zoom } from "./keys.js";
import { legend } from "./legend.js";
import { openMenu } from "./menu.js";
import { TITLE_HEIGHT } from "./scene.js";
import { counted } from "./text.js";

/** It has a strip of its own, so that it never covers a box. */
export function bar(pane) {
  const parts = [...menuButtons(pane), trail(pane), ...cameraButtons(pane)];
  return element("div", { class: "graph-bar" }, ...parts);
}

export function remarks(pane) {
  return element("div", { class: "graph-remarks" }, legend(pane), notice(pane));
}

function button(attributes, ...children) {
  return element("button", { class: "button", type: "button", ...attributes }, ...children);
}

function menuButtons(pane) {
  const menuButton = (id, entries, ...children) => {
    const onclick = ({ currentTarget }) => {
      const { left, bottom } = currentTarget.getBoundingClientRect();
      if (pane.sheet) openMenu(pane.root, entries(pane), { x: left, y: bottom + 4 });
    };
    return button({ id, "aria-haspopup": "menu", onclick }, ...children, icon("down"));
  };
  const [mode, folds] = [
    element("span", { class: "clipped" }, "family"),
    element("span", { class: "muted" }),
  ];
  pane.addEventListener("change", () => {
    const label = pane.sheet?.facts.modes.find(([key]) => key === view.colour)?.[1] ?? "family";
    const isFolded = Object.values(pane.folds).some(Boolean);
    redraw(mode, label, () => [label]);
    redraw(folds, isFolded, () => [isFolded && "folded"]);
  });
  return [
    menuButton(
      "graph-colour",
      colourMenu,
      element("span", { class: "muted graph-word" }, "Colour"),
      mode,
    ),
    menuButton("graph-view", viewMenu, "View", folds),
    menuButton("graph-export", exportMenu, "Export"),
  ];
}

function cameraButtons(pane) {
  const { camera } = pane;
  const iconButton = (name, label, onclick) =>
    button({ title: label, "aria-label": label, onclick }, icon(name));
  const toggleFollow = () => {
    pane.follows = !pane.follows;
    follow.setAttribute("aria-pressed", pane.follows);
    if (pane.follows) pane.dispatchEvent(new Event("follow"));
  };
  const follow = button(
    { title: "Keep the current node in view", "aria-pressed": true, onclick: toggleFollow },
    element("span", { class: "graph-word" }, "Follow"),
    icon("check"),
  );
  return [
    iconButton("plus", "Zoom in", () => zoom(camera, 1)),
    iconButton("minus", "Zoom out", () => zoom(camera, -1)),
    button(
      { title: "Show the whole graph (f)", onclick: () => camera.glide(camera.fitted()) },
      "Fit",
    ),
    follow,
  ];
}

/** Where the view is: the graphs that lead to this one, then the groups whose titles are off screen. */
function trail(pane) {
  const nav = element("nav", { class: "graph-trail", "aria-label": "Where this view is" });
  const crumb = (label, title, onclick) => element("button", { title, onclick }, label);
  const update = () => {
    const { structure, scene, facts } = pane.sheet;
    const { x, y, w, h } = pane.camera.view;
    const groups = scene
      .groupsAt(x + w / 2, y + h / 4)
      .filter((box) => box.y < y - TITLE_HEIGHT / 4);
    const here = structure.trail.length ? structure.label + progress(facts) : "";
    redraw(nav, [structure.prefix, here, groups.map((box) => box.item)], () => [
      ...structure.trail.map(({ label, graph, step }) =>
        crumb(label, `Go back to ${label}`, () => pane.leaveTo(graph, step)),
      ),
      here && element("strong", { title: structure.prefix }, here),
      ...groups.map((box) => crumb(box.title, `Close ${box.title}`, () => pane.toggle(box.item))),
    ]);
  };
  pane.addEventListener("paint", update);
  return nav;
}

function progress({ skipped, iteration }) {
  if (skipped) return ", not entered";
  return iteration === null ? "" : `, iteration ${iteration}`;
}

function notice(pane) {
  const box = element("div", { class: "graph-notice", role: "status" });
  const dismiss = () => {
    pane.problem = "";
    if (pane.sheet) pane.highlight(null);
  };
  pane.addEventListener("change", () => {
    const text = pane.problem || highlightText(pane.sheet?.highlight);
    redraw(box, text, () => [
      text && element("span", { title: text }, text),
      text && element("button", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
    ]);
  });
  return box;
}

function highlightText(highlight) {
  if (!highlight) return "";
  const { direction, steps, name } = highlight;
  const count = counted(steps, "step");
  return direction === "up" ? `${count} behind ${name}` : `${count} fed by ${name}`;
}
