// Keeps the canvas the size of its pane, and repaints it at most once a frame.

import { element } from "./dom.js";
import { paintScene } from "./paint.js";

export function graphCanvas(pane) {
  const canvas = element("canvas", {
    class: "graph-canvas",
    tabindex: 0,
    role: "application",
    "aria-label": "The model's graph. Arrow keys walk to producers and consumers.",
  });
  const ctx = canvas.getContext("2d", { alpha: false });
  let isDue = false;

  function paint() {
    isDue = false;
    if (!pane.sheet) return;
    const { camera, looks } = pane;
    if (camera.tick()) schedule();
    matchSize(canvas, ctx, camera);
    ctx.resetTransform();
    ctx.fillStyle = looks.palette.paper;
    ctx.fillRect(0, 0, canvas.width, canvas.height);
    // Whole device pixels keep lines and text from shimmering during a pan.
    const density = camera.scale * devicePixelRatio;
    const [dx, dy] = [camera.x, camera.y].map((at) => -Math.round(at * density));
    ctx.setTransform(density, 0, 0, density, dx, dy);
    paintScene(ctx, looks, camera.view, camera.scale);
    pane.dispatchEvent(new Event("paint"));
    canvas.classList.add("painted");
    pane.root.dataset.ready = "true";
  }

  function schedule() {
    if (!isDue) requestAnimationFrame(paint);
    isDue = true;
  }

  new ResizeObserver(() => {
    measureStage(pane);
    paint(); // at once, or the old picture would show stretched for a frame
  }).observe(pane.stage);
  onDensityChange(schedule);
  pane.addEventListener("change", schedule);
  pane.addEventListener("move", schedule);
  return canvas;
}

export function measureStage({ camera, stage }) {
  camera.resize(stage.clientWidth || 1, stage.clientHeight || 1);
}

/** Give a canvas one pixel for each of the display's. */
export function matchSize(canvas, ctx, { width, height }) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width === across && canvas.height === down) return;
  Object.assign(canvas, { width: across, height: down });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  ctx.lastFont = null; // resizing resets the context
}

function onDensityChange(listener) {
  const again = () => {
    listener();
    onDensityChange(listener);
  };
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", again, {
    once: true,
  });
}
