// Connects the inspector to the page: its pictures, its fields and its keys.
import { onKey } from "../shell/keys.js";
import { notify } from "../shell/notices.js";
import { onFeed, query, ready } from "../shell/sync.js";
import { onTheme } from "../shell/theme.js";
import { onView, setView, view } from "../shell/view.js";

const VALUE = "\ue000"; // see inspector/options.py
const HEIGHT_SHARE = 0.42; // of the window, for the pictures of one view
const SUMMARY = 78; // pixels that the pictures give up to what other parts add above them
const PADDING = 22; // pixels beside the pictures; see inspector.css
const CONTROLS = 490; // pixels of the window that aren't left for pictures
const ENLARGED_CONTROLS = 290;

/** Before there is a picture, the pane tells how wide one will be, so that it is sent only once. */
function pictureWidth() {
  const element = document.querySelector(".tensor-pictures");
  if (element || view.enlarged) return element?.clientWidth ?? 0;
  return Math.max(0, (document.getElementById("inspector")?.clientWidth ?? 0) - PADDING);
}

/** The server reduces a tensor to the pixels that there are. */
function reportRoom() {
  const width = pictureWidth();
  if (!width) return;
  const isEnlarged = document.querySelector(".inspector.enlarged");
  const summary = document.querySelector(".summaries") ? SUMMARY : 0;
  const usual = Math.min(innerHeight * HEIGHT_SHARE, innerHeight - CONTROLS);
  const height = isEnlarged ? innerHeight - ENLARGED_CONTROLS : usual - summary;
  setView({ picture_room: [width, Math.max(200, Math.round(height))] });
}

ready.then(reportRoom);
onView(() => view.picture_room || reportRoom()); // opening a model clears the view
addEventListener("resize", reportRoom);

// Opening the page doesn't wait for the modules that draw tensors.
const drawing = ready.then(() => Promise.all([import("./pictures.js"), import("./colours.js")]));
let colours = null;
drawing.then((modules) => (colours = modules[1]));
onTheme(() => colours?.forgetTheme());

let latest = null;
let redraw = null; // of the pictures, while they show

const followed = new Set();

/** Draw a feed's pictures into an element, for `TensorPictures`. Returns a function that stops. */
export function mountPictures(element, feed) {
  if (!followed.has(feed)) {
    followed.add(feed);
    onFeed(feed, (data) => {
      latest = data;
      redraw?.();
    });
  }
  let pictures = null;
  let width = view.picture_room?.[0] ?? 0; // kept, since measuring at every step forces a layout
  let isMeasured = false;

  function draw() {
    if (pictures && latest && width && redraw === draw) pictures.show(latest, width);
  }

  redraw = draw;
  // A reply's feeds come just after its panes, so new pictures may be about to arrive.
  drawing.then(([{ Pictures }]) => {
    pictures = new Pictures(element);
    draw();
  });

  const resizes = new ResizeObserver(() => {
    if (isMeasured && element.clientWidth === width) return;
    [width, isMeasured] = [element.clientWidth, true];
    reportRoom();
    // Drawing changes the height, which an observer must not do within its own frame.
    requestAnimationFrame(draw);
  });
  resizes.observe(element);
  const stopTheme = onTheme(draw);
  return () => {
    if (redraw === draw) redraw = null;
    resizes.disconnect();
    stopTheme();
    pictures?.remove();
  };
}

/** A field with `data-choice`, or a list whose options have it, changes the view state. */
function choose(field) {
  const choice = (field.selectedOptions?.[0] ?? field).dataset.choice;
  if (!choice) return;
  const value = field.type === "number" ? inBounds(field) : field.value;
  const filled = (_, part) => (typeof part === "string" ? part.split(VALUE).join(value) : part);
  setView(JSON.parse(choice, filled));
  if (field.matches("select")) field.blur(); // so that the keys step again
}

function inBounds(field) {
  const [min, step] = [Number(field.min), Number(field.step) || 1];
  const nearest = min + Math.round((field.value - min) / step) * step;
  field.value = Math.min(field.max, Math.max(min, nearest));
  return field.value;
}

document.addEventListener("input", ({ target }) => target.type === "range" && choose(target));
document.addEventListener("change", ({ target }) => target.type !== "range" && choose(target));

document.addEventListener("click", async ({ target }) => {
  const name = target.closest("[data-copy]")?.dataset.copy;
  if (!name) return;
  try {
    await copy(await query(name));
    notify("Copied.");
  } catch (error) {
    notify(error.message, "error");
  }
});

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers hide the clipboard from a page that comes from another machine without TLS.
  const box = Object.assign(document.createElement("textarea"), { value: text });
  document.body.appendChild(box).select();
  const isCopied = document.execCommand("copy");
  box.remove();
  if (!isCopied) throw new Error("The browser refused to copy. Save the tensor instead.");
}

onKey("e", (event) => event.repeat || setView({ enlarged: !view.enlarged }));
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && view.enlarged && !document.querySelector("dialog[open]")) {
    setView({ enlarged: false });
  }
});
