// Works out how each box and route of a scene looks, from the run, the colours and the selection.

import { ramp, swatch } from "./palette.js";

const FAINT = 0.16;
const PENDING = 0.55;

export class Looks {
  constructor(sheet, palette, hover) {
    const { scene, structure, facts } = sheet;
    Object.assign(this, { sheet, scene, structure, facts, palette, hover });
    this.current = facts.current === null ? null : scene.boxOf(facts.current);
    this.selected = sheet.selected === null ? null : scene.boxOf(sheet.selected);
    this.lit = this.#litTensors();
    this.marks = this.#gatherMarks();
    this.range = colourRange(facts.colours, scene.boxes);
  }

  /** Nothing is pending before the run starts, so that the graph is browsed in full colour. */
  isPending(step) {
    return this.facts.started && step >= this.facts.passed;
  }

  opacity(box) {
    if (this.sheet.highlight) return this.sheet.highlight.items.has(box.item) ? 1 : FAINT;
    if (box === this.current || box === this.selected) return 1;
    const { structure } = this;
    const item = box.kind === "bundle" ? structure.members[box.item][0] : box.item;
    const kind = structure.kinds[item];
    if (kind === "input" || kind === "capture") return 1;
    if (kind === "output") return this.#isUnmade(structure.reads[item][0]) ? PENDING : 1;
    return this.isPending(structure.firstStep[item]) ? PENDING : 1;
  }

  /** One of "faint", "pending", "light", "done" and "lit". */
  routeStyle({ tensors, isLight }) {
    const { highlight } = this.sheet;
    if (tensors.some((tensor) => this.lit.has(tensor))) return "lit";
    if (highlight) return tensors.some((each) => highlight.tensors.has(each)) ? "done" : "faint";
    if (tensors.every((tensor) => this.#isUnmade(tensor))) return "pending";
    return isLight ? "light" : "done";
  }

  /** A box's fill and ink, or null if it is plain. */
  swatch(box) {
    const { colours } = this.facts;
    if (!colours) {
      return box.kind === "node" ? this.palette.families[this.structure.familyOf(box.item)] : null;
    }
    const [value] = colours.values[box.item] ?? [];
    if (value === undefined) return null;
    if (colours.classes) return swatch(this.palette[colours.classes[value].colour]);
    return ramp(this.palette, this.range.level(value));
  }

  /** A box's value in the colour mode, in words. */
  reading(box) {
    return this.facts.colours?.values[box.item]?.[1] ?? "";
  }

  #isUnmade(tensor) {
    const source = this.structure.source[tensor];
    return source >= 0 && this.structure.isStep(source) && this.isPending(source);
  }

  #litTensors() {
    const { selected, selectedTensor } = this.sheet;
    const lit = new Set(this.hover?.route?.tensors);
    if (selectedTensor !== null) return lit.add(selectedTensor);
    if (selected !== null) for (const tensor of this.structure.writes[selected]) lit.add(tensor);
    return lit;
  }

  /** Marks on steps that are out of sight go to the box that stands for them. */
  #gatherMarks() {
    const marks = new Map();
    const on = (step) => {
      const box = this.scene.boxOf(step);
      if (!marks.has(box)) marks.set(box, { breakpoint: null, badges: [], findings: [] });
      return marks.get(box);
    };
    for (const [step, enabled] of this.facts.breakpoints) on(step).breakpoint ||= enabled;
    for (const [step, severity, message] of this.facts.findings) {
      on(step).findings.push({ severity, message });
    }
    if (this.facts.failed) on(this.facts.current).badges.push({ text: "failed", tone: "error" });
    for (const [step, text, tone] of this.facts.badges) on(step).badges.push({ text, tone });
    marks.delete(null);
    return marks;
  }
}

/** The scale spans what is drawn, so it is as useful among groups as among single steps. */
function colourRange(colours, boxes) {
  if (!colours || colours.classes) return null;
  let [low, high] = [null, null];
  for (const box of boxes) {
    const entry = colours.values[box.item];
    if (!entry) continue;
    if (!low || entry[0] < low[0]) low = entry;
    if (!high || entry[0] > high[0]) high = entry;
  }
  if (!low) return null;
  const level = (value) => (high[0] > low[0] ? (value - low[0]) / (high[0] - low[0]) : 0.5);
  return { low: low[1], high: high[1], level };
}
