// What the pane's menus offer.

import { send } from "../shell/sync.js";
import { setView, view } from "../shell/view.js";
import { exportPicture } from "./export.js";

export function stepMenu(pane) {
  const { structure, selected: item, selectedTensor } = pane.sheet;
  if (structure.isGroup(item)) return groupEntries(pane, item);
  const name = selectedTensor === null ? structure.names[item] : structure.tensors[selectedTensor];
  return [
    ...(structure.isStep(item) ? stepEntries(pane, item) : []),
    { label: "Highlight what it depends on", key: "u", run: () => pane.highlight("up") },
    { label: "Highlight what it feeds", key: "d", run: () => pane.highlight("down") },
    null,
    { label: "Copy name", run: () => copy(pane, structure.address(name)) },
    { label: "Copy link", run: () => copy(pane, location.href) },
  ];
}

export function colourMenu(pane) {
  return pane.sheet.facts.modes.map(([mode, label]) => ({
    label,
    checked: mode === (view.colour ?? "family"),
    run: () => setView({ colour: mode }),
  }));
}

export function viewMenu(pane) {
  const { structure } = pane.sheet;
  const fold = (name, label) => {
    const checked = pane.folds[name];
    return { label, checked, run: () => pane.setFold(name, !checked) };
  };
  const setAll = (open) => pane.setOpen(structure.groupsIn(structure.root), open, null);
  const refit = () => pane.camera.glide(pane.camera.fitted());
  return [
    fold("shapes", "Fold shape arithmetic"),
    fold("quantisation", "Fold Quantize and Dequantize pairs"),
    null,
    { label: "Open all groups", run: () => setAll(true) },
    { label: "Close all groups", run: () => setAll(false).then(refit) },
    null,
    {
      label: "Hide the inspector and the tabs",
      checked: document.body.classList.contains("graph-enlarged"),
      run: () => document.body.classList.toggle("graph-enlarged"),
    },
  ];
}

export function exportMenu(pane) {
  const entry = (label, format, whole) => ({
    label,
    run: () => exportPicture(pane, format, whole),
  });
  return [
    entry("This view as SVG", "svg", false),
    entry("This view as PNG", "png", false),
    null,
    entry("Whole graph as SVG", "svg", true),
    entry("Whole graph as PNG", "png", true),
  ];
}

function stepEntries(pane, step) {
  const { structure } = pane.sheet;
  const command = (name) => () => send(name, { node: structure.address(structure.names[step]) });
  const bodies = structure.bodiesOf(step).map((name) => ({
    label: step in structure.bodies ? `Open ${name}` : "Open ONNX's definition",
    run: () => pane.openBody(step, name),
  }));
  const moves = [
    { label: "Toggle breakpoint", key: "b", run: command("toggle_breakpoint") },
    { label: "Run to here", key: "t", run: command("run_to") },
  ];
  const entries = structure.isDefinition ? bodies : [...moves, ...bodies];
  return entries.length ? [...entries, null] : [];
}

function groupEntries(pane, group) {
  const { structure, scene } = pane.sheet;
  const all = [group, ...structure.groupsIn(group)];
  const node = structure.address(structure.names[structure.lastStepIn(group)]);
  const stepOver = { label: "Run to its end", run: () => send("run_through", { node }) };
  return [
    ...(structure.isDefinition || !structure.sizes[group] ? [] : [stepOver, null]),
    {
      label: scene.opened.has(group) ? "Close" : "Open",
      key: "Enter",
      run: () => pane.toggle(group),
    },
    { label: "Open all inside", run: () => pane.setOpen(all, true) },
  ];
}

function copy(pane, text) {
  const refused = () => pane.report(new Error(`The browser refused to copy: ${text}`));
  if (navigator.clipboard) navigator.clipboard.writeText(text).catch(refused);
  else refused();
}
