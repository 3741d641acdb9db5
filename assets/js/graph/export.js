// Saves what is on screen, or the whole graph as it is opened, as a picture.

import { saveBlob } from "../shell/files.js";
import { LegendPicture } from "./legend_picture.js";
import { paintScene } from "./paint.js";
import { grown } from "./shapes.js";
import { SvgContext } from "./svg.js";

// Browsers give a blank canvas beyond about these sizes.
const MOST_SIDE = 16000;
const MOST_PIXELS = 64e6;
const MOST_LEGEND = 600;
const MARGIN = 56;

export async function exportPicture(pane, format, whole) {
  const area = whole ? grown(pane.sheet.scene.bounds, MARGIN) : pane.camera.view;
  const scale = whole ? 1 : pane.camera.scale;
  const blob = await (format === "svg" ? toSvg : toPng)(pane.looks, area, scale);
  saveBlob(blob, `${pane.sheet.structure.model.replace(/\.onnx$/i, "") || "graph"}.${format}`);
}

function paint(ctx, looks, area, scale, legend) {
  ctx.fillStyle = looks.palette.paper;
  ctx.fillRect(area.x, area.y, area.w, area.h);
  paintScene(ctx, looks, area, scale);
  legend.paint(ctx, { ...area, y: area.y + area.h });
}

function toSvg(looks, area, scale) {
  const legend = new LegendPicture(looks, area.w, 1 / scale);
  const ctx = new SvgContext({ ...area, h: area.h + legend.height }, scale);
  paint(ctx, looks, area, Math.max(1, scale), legend); // in full detail, since it can be zoomed
  return new Blob([ctx.toString()], { type: "image/svg+xml" });
}

function toPng(looks, area, scale) {
  const limit = Math.min(
    (MOST_SIDE - MOST_LEGEND) / Math.max(area.w, area.h),
    Math.sqrt(MOST_PIXELS / area.w / area.h),
  );
  const density = Math.min(2 * scale, limit);
  const legend = new LegendPicture(looks, area.w, 1 / Math.min(scale, density));
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.floor(area.w * density));
  canvas.height = Math.max(1, Math.floor((area.h + legend.height) * density));
  const ctx = canvas.getContext("2d");
  ctx.setTransform(density, 0, 0, density, -area.x * density, -area.y * density);
  paint(ctx, looks, area, density, legend);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}
