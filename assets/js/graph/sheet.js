// All that the page knows about one graph: the main graph, a subgraph or a function's body.

import { Structure } from "./structure.js";

const NO_FACTS = {
  started: false,
  skipped: false,
  passed: 0,
  current: null,
  failed: false,
  breakpoints: [],
  findings: [],
  badges: [],
  colours: null,
  iteration: null,
  modes: [],
};

export class Sheet {
  scene = null;
  opened = null; // the groups that should be open; the scene catches up
  place = null; // where the camera was when another sheet took over
  inferring = null; // the request for inferred types, once it has been made
  facts = NO_FACTS;
  selected = null;
  selectedTensor = null;
  highlight = null;
  // The run's types arrive a few steps at a time. `epoch` names the run that they are from.
  epoch = null;
  known = 0;
  #inferred = new Map();
  #real = new Map();

  constructor(model, json) {
    Object.assign(this, { model, id: json.id, structure: new Structure(json) });
  }

  setInferred(types) {
    this.#inferred = new Map(types.map(([tensor, ...type]) => [tensor, type]));
  }

  learn(facts) {
    this.facts = { ...this.facts, ...facts };
  }

  /** Take the types of some steps. Returns whether those of all steps before them are here too. */
  learnTypes({ epoch, start, stop, types }) {
    if (epoch !== this.epoch) {
      this.#real.clear();
      Object.assign(this, { epoch, known: 0 });
    }
    for (const [tensor, ...type] of types) this.#real.set(tensor, type);
    if (start <= this.known) this.known = Math.max(this.known, stop);
    return this.known >= stop;
  }

  /** A tensor's [element type, shape]: as the run made it, or else as inferred. */
  typeOf(tensor) {
    return this.#real.get(tensor) ?? this.#inferred.get(tensor) ?? ["", ""];
  }

  shapeOf(tensor) {
    return this.typeOf(tensor)[1];
  }

  /** The tensors that the selection, or else the current step, stands for. */
  get subject() {
    if (this.selectedTensor !== null) return [this.selectedTensor];
    const { reads, writes } = this.structure;
    const item = this.selected ?? this.facts.current;
    if (item === null) return [];
    return writes[item].length ? writes[item] : reads[item];
  }
}
