// The items and tensors of one graph, as numbered by the server's catalogue.

const OPENED_WHOLE = 12; // steps
const GROUP_KINDS = new Set(["group", "section", "sizes", "bundle"]);

export class Structure {
  constructor(json) {
    Object.assign(this, json);
    this.steps = json.ops.length; // items below this number are steps, in the order that they run
    this.families = new Map(json.families);
    this.defined = new Set(json.defined);
    this.members = json.kinds.map(() => null);
    for (const item of json.order.slice(1)) (this.members[this.parents[item]] ??= []).push(item);
    this.#linkTensors();
    this.#sumGroups();
  }

  isStep(item) {
    return item < this.steps;
  }

  isGroup(item) {
    return GROUP_KINDS.has(this.kinds[item]);
  }

  /** Whether a group is a part of the model, unlike shape arithmetic or a bundle of inputs. */
  isPart(item) {
    return this.kinds[item] === "group" || this.kinds[item] === "section";
  }

  familyOf(step) {
    return this.families.get(this.ops[step]);
  }

  /** A step's or a tensor's name as the session takes it, such as `loop/body/add`. */
  address(name) {
    return this.prefix + name;
  }

  /** The groups around an item, outermost first, without the root. */
  lineage(item) {
    const groups = [];
    for (let up = this.parents[item]; up >= 0 && up !== this.root; up = this.parents[up]) {
      groups.unshift(up);
    }
    return groups;
  }

  /** Every group inside one, at any depth. */
  groupsIn(group) {
    const found = [group];
    for (const each of found) {
      for (const item of this.members[each] ?? []) if (this.isGroup(item)) found.push(item);
    }
    return found.slice(1);
  }

  /** A group, and if it is small those inside it, which would each take a click for very little. */
  openedWith(group) {
    const inside = this.sizes[group] <= OPENED_WHOLE ? this.groupsIn(group) : [];
    return [group, ...inside.filter((each) => this.isPart(each))];
  }

  lastStepIn(group) {
    const items = [group, ...this.groupsIn(group)].flatMap((each) => this.members[each] ?? []);
    return items.reduce((last, item) => (this.isStep(item) ? Math.max(last, item) : last), 0);
  }

  /** The graphs that can be opened from a step: its own, or else ONNX's definition of it. */
  bodiesOf(item) {
    if (!this.isStep(item)) return [];
    return this.bodies[item] ?? (this.defined.has(this.ops[item]) ? [this.ops[item]] : []);
  }

  producersOf(item) {
    return unique(this.reads[item].map((tensor) => this.source[tensor]).filter((s) => s >= 0));
  }

  consumersOf(item) {
    return unique(this.writes[item].flatMap((tensor) => this.readers[tensor]));
  }

  /** All that some tensors depend on ("up") or feed ("down"), with the groups that hold it. */
  reach(start, direction) {
    const tensors = new Set(start);
    const items = new Set();
    const sourceOf = (tensor) => (this.source[tensor] >= 0 ? [this.source[tensor]] : []);
    for (const tensor of tensors) {
      for (const item of direction === "up" ? sourceOf(tensor) : this.readers[tensor]) {
        if (items.has(item)) continue;
        items.add(item);
        for (const next of direction === "up" ? this.reads[item] : this.writes[item]) {
          tensors.add(next);
        }
      }
    }
    const steps = [...items].filter((item) => this.isStep(item)).length;
    for (const item of start.flatMap(sourceOf)) items.add(item);
    for (const item of items) if (this.parents[item] >= 0) items.add(this.parents[item]);
    return { tensors, items, steps };
  }

  #linkTensors() {
    this.source = new Int32Array(this.tensors.length).fill(-1);
    this.readers = this.tensors.map(() => []);
    this.reads.forEach((list, item) => list.forEach((tensor) => this.readers[tensor].push(item)));
    this.writes.forEach((list, item) => list.forEach((tensor) => (this.source[tensor] = item)));
  }

  #sumGroups() {
    this.sizes = new Int32Array(this.kinds.length);
    this.firstStep = new Int32Array(this.kinds.length).fill(this.steps);
    this.mix = new Map(); // for each group, how many of its steps are of each family
    for (let step = this.steps - 1; step >= 0; step--) {
      const family = this.familyOf(step);
      this.firstStep[step] = step;
      for (let group = this.parents[step]; group >= 0; group = this.parents[group]) {
        if (!this.sizes[group]++) this.mix.set(group, {});
        const mix = this.mix.get(group);
        mix[family] = (mix[family] ?? 0) + 1;
        this.firstStep[group] = step;
      }
    }
  }
}

function unique(list) {
  return [...new Set(list)];
}
