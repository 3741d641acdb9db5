// The pictures of one view: one for each side, with its caption and colour scale.

import { setView } from "../shell/view.js";
import { byChannelChart, histogramChart, lineChart, scatterChart } from "./charts.js";
import { legend, scaleOf } from "./colours.js";
import { fill, h } from "./dom.js";
import { runOf } from "./frames.js";
import { heatmapChart } from "./heatmap.js";
import { shortText } from "./numbers.js";
import { Planes } from "./planes.js";
import { Plot } from "./plot.js";
import { ValueTable } from "./table.js";
import { brightnessRange, ChannelGrid, RgbImage } from "./tiles.js";
import { hideTooltip } from "./tooltip.js";
import { TopList } from "./top.js";

const plotOf = (chart) =>
  class extends Plot {
    show(picture, scene) {
      super.show(chart(picture, scene), scene.width);
    }
  };

const PAINTERS = {
  heatmap: plotOf(heatmapChart),
  line: plotOf(lineChart),
  histogram: plotOf(histogramChart),
  by_channel: plotOf(byChannelChart),
  scatter: plotOf(scatterChart),
  channels: ChannelGrid,
  image: RgbImage,
  values: ValueTable,
  top: TopList,
};

export class Pictures {
  #slots = [];

  constructor(element) {
    this.element = element;
  }

  show(data, width) {
    hideTooltip();
    const pictures = data.pictures.map((picture) => prepared(picture, data.captions));
    shareScales(pictures);
    const layout = String(pictures.map((picture) => !picture.problem && data.view));
    if (layout !== this.layout) this.#rebuild(pictures, data.view);
    this.layout = layout;
    const { options } = data;
    // All that a picture needs besides its own data.
    const scene = {
      ...data,
      pictures,
      width,
      focus: options.focus.length ? options.focus : null,
      choose: (changes, more) => setView({ inspect: { ...options, ...changes }, ...more }),
    };
    pictures.forEach((picture, i) => {
      const { head, foot, painter } = this.#slots[i];
      const isLinked = String(picture.frame.shape) === String(options.shape);
      fill(head, caption(picture, scene));
      fill(foot, picture.problem ? note(picture.problem) : key(picture, scene));
      painter?.show(picture, isLinked ? scene : unlinked(scene));
    });
  }

  remove() {
    hideTooltip();
    for (const { painter } of this.#slots) painter?.remove();
  }

  #rebuild(pictures, view) {
    this.remove();
    this.#slots = pictures.map(({ problem }) => ({
      head: h("figcaption"),
      painter: problem ? null : new PAINTERS[view](),
      foot: h("div", { class: "key" }),
    }));
    const figure = ({ head, painter, foot }) => h("figure", {}, head, painter?.element, foot);
    fill(this.element, this.#slots.map(figure));
  }
}

// A tensor of another shape doesn't share the slice, so it may only scroll.
function unlinked(scene) {
  return { ...scene, focus: null, choose: ({ corner }) => corner && scene.choose({ corner }) };
}

function prepared(picture, captions) {
  const own = captions.find(({ kind }) => kind === picture.kind);
  return { ...picture, caption: own, planes: picture.block && new Planes(picture) };
}

// Two tensors that are being compared take the same colours for the same values.
function shareScales(pictures) {
  const drawn = pictures.filter(({ planes }) => planes);
  const isPair = drawn[2]?.kind === "difference";
  const groups = isPair ? [drawn.slice(0, 2), drawn.slice(2)] : drawn.map((picture) => [picture]);
  for (const group of groups) {
    const scale = scaleOf(...group.map(({ planes }) => planes.scaled()));
    for (const picture of group) picture.scale = scale;
    const hasMasked = group.some(({ planes }) => planes.counted?.includes(0));
    group.at(-1).legend = () => legend(scale, hasMasked);
  }
}

function caption(picture, { view }) {
  if (!picture.caption || view === "scatter") return null;
  if (picture.lines) return picture.lines.map(({ kind, label }) => h("b", { class: kind }, label));
  const { label, text, jump } = picture.caption;
  const link = jump && { type: "button", class: "link", "data-view": JSON.stringify(jump) };
  return [h("b", { title: label }, label), h(link ? "button" : "span", link ?? {}, text)];
}

const note = (text) => h("p", { class: "note" }, text);

function key(picture, scene) {
  const { view, options } = scene;
  const hasLegend = view === "heatmap" || (view === "channels" && !options.own_scales);
  const isLast = picture === scene.pictures.at(-1);
  const notes = [NOTES[view]?.(picture, scene, isLast), isLast && picture.planes?.shrinkNote];
  const text = notes.flat().filter(Boolean).join(" ");
  return [hasLegend && picture.legend?.(), Boolean(text) && note(text)];
}

const NOTES = {
  channels({ frame, planes }) {
    const { count } = runOf(frame, -3);
    return count > planes.count && `The first ${planes.count} of ${count}: slice to see the rest.`;
  },
  image({ planes }) {
    const [black, white] = brightnessRange(planes.values).map(shortText);
    return `Black is ${black} and white is ${white}.`;
  },
  histogram({ not_finite, masked, outside }) {
    const zoomed = outside > 0 && `Outside this range: ${outside}. Double-click to see all.`;
    const left = [not_finite && `${not_finite} NaN or Inf`, masked && `${masked} masked`];
    return [left.some(Boolean) && `Not counted: ${left.filter(Boolean).join(", ")}.`, zoomed];
  },
  line: ({ frame, positions }, _, isLast) =>
    isLast &&
    positions.length < runOf(frame, -1).count &&
    "Thinned, keeping every peak. Drag across it to zoom in.",
  by_channel({ group }, _, isLast) {
    const of = group > 1 ? `every ${group} channels` : "each channel";
    return isLast && `Range, mean ± std and mean of ${of}.`;
  },
  scatter({ indices, total }, { captions: [ours, theirs] }) {
    const sample = indices.length < total && "A sample, with the worst among it.";
    return [`Across: ${ours.label}. Up: ${theirs.label}.`, sample];
  },
};
