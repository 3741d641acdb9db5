// Files in and out: dropping on the page, choosing for a path field, and downloads.
import { notify } from "./notices.js";
import { answerOf, query } from "./sync.js";

/** Send files to the server. Returns the paths there of the files, or of the folders around them. */
async function upload(files) {
  const batch = Math.random().toString(36).slice(2);
  const paths = new Set();
  for (const [name, file] of files) {
    if (file.size > 20e6) notify(`Reading ${file.name}…`);
    const url = `upload/${batch}?name=${encodeURIComponent(name)}`;
    const response = await fetch(url, { method: "POST", body: file }).catch(() => null);
    if (!response || response.status === 413) {
      throw new Error(`${file.name} couldn't be uploaded, and may be too large. Open it by its path.`);
    }
    paths.add(await answerOf(response));
  }
  return [...paths];
}

/** Resolves to each dropped file with its name, which for one in a folder is its way there. */
async function filesOf({ items }) {
  const given = [...items].filter(({ kind }) => kind === "file");
  const read = (item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesUnder(entry) : [[file.name, file]];
  };
  return (await Promise.all(given.map(read))).flat();
}

async function filesUnder(entry) {
  if (entry.name.startsWith(".")) return []; // such as .git
  if (entry.isFile) return [[entry.fullPath, await new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  const next = () => new Promise((...ends) => reader.readEntries(...ends));
  for (let some = await next(); some.length; some = await next()) found.push(...some);
  return (await Promise.all(found.map(filesUnder))).flat();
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

/** Call `listener({paths, fields, is_aimed})` with dropped or chosen files, once they are uploaded. */
export function onDrop(listener) {
  dropListener = listener;
}

export function chooseFiles(chooser) {
  const files = [...chooser.files].map((file) => [file.name, file]);
  if (files.length) take(files, chooser).then(() => (chooser.value = ""));
}

/** The server tells what the files are, and so which of an open dialog's fields they are for. */
async function take(files, target) {
  try {
    const paths = await upload(await files);
    if (!paths.length) throw new Error("That folder holds no files.");
    const shown = [...document.querySelectorAll("dialog[open] .path-field:not([hidden] *)")];
    const aimed = shown.filter((field) => field.contains(target));
    const fields = [...new Set([...aimed, ...shown])].map((field) => ({
      id: JSON.parse(field.querySelector("[data-into]").dataset.into),
      takes: field.dataset.takes.split(" "),
    }));
    dropListener({ paths, fields, is_aimed: aimed.length > 0 });
    (aimed[0] ?? shown[0])?.querySelector("input").focus(); // so that Enter submits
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
  take(filesOf(event.dataTransfer), event.target);
});
