// Files in and out: dropping on the page, choosing for a path field, and downloads.
import { notify } from "./notices.js";
import { answerOf, query } from "./sync.js";

/** Send files to the server, and return their paths there. */
async function upload(files) {
  const batch = Math.random().toString(36).slice(2);
  const paths = [];
  for (const file of files) {
    if (file.size > 20e6) notify(`Reading ${file.name}…`);
    const url = `upload/${batch}?name=${encodeURIComponent(file.name)}`;
    const response = await fetch(url, { method: "POST", body: file }).catch(() => null);
    if (!response || response.status === 413) {
      throw new Error(`${file.name} is a folder, or too large to upload. Open it by its path.`);
    }
    paths.push(await answerOf(response));
  }
  return paths;
}

export function saveBlob(blob, name) {
  const link = Object.assign(document.createElement("a"), { download: name });
  link.href = URL.createObjectURL(blob);
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/** Save what a query answers, under the name in its Content-Disposition header. */
export async function download(name, args) {
  try {
    const response = await query(name, args);
    const header = response.headers.get("Content-Disposition");
    const encoded = header.match(/filename\*=UTF-8''([^;]+)/i)?.[1];
    const plain = header.match(/filename="?([^";]+)/)?.[1];
    saveBlob(await response.blob(), encoded ? decodeURIComponent(encoded) : plain);
  } catch (error) {
    notify(error.message, "error");
  }
}

let dropListener;

/** Call `listener(paths)` with files that were dropped on no field, once they are on the server. */
export function onDrop(listener) {
  dropListener = listener;
}

export function chooseFiles(chooser) {
  if (chooser.files.length) take([...chooser.files], chooser).then(() => (chooser.value = ""));
}

function fill(field, paths) {
  const isFolder = "takesFolder" in field.dataset && paths.length > 1;
  const folder = isFolder && paths[0].replace(/[\\/][^\\/]*$/, "");
  const value = paths.find((path) => /\.onnx$/i.test(path)) ?? (folder || paths[0]);
  const id = JSON.parse(field.querySelector("[data-into]").dataset.into);
  window.dash_clientside.set_props(id, { value });
  field.querySelector("input").focus();
}

/** Files go to the path field that they were given to, or else are opened. */
async function take(files, target) {
  try {
    const inDialog = target.closest("dialog")?.querySelector("[data-takes-drops]:not([hidden], [hidden] *)");
    const home = target.closest(".path-field") ?? inDialog;
    const field = home?.closest(".path-field") ?? home?.querySelector(".path-field");
    const paths = await upload(files);
    if (field) fill(field, paths);
    else dropListener(paths);
  } catch (error) {
    notify(error.message, "error");
  }
}

const hasFiles = (event) => event.dataTransfer?.types.includes("Files");
const markDrop = (isOver) => document.body.toggleAttribute("data-dropping", isOver);

document.addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  markDrop(!document.querySelector("dialog[open]"));
});
document.addEventListener("dragleave", (event) => event.relatedTarget || markDrop(false));
document.addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  markDrop(false);
  take([...event.dataTransfer.files], event.target);
});
