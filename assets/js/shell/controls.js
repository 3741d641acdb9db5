// Gives meaning to the data attributes that panels put on their elements:
//   data-action, data-arguments  send an action on click, submit or change, with fields' values
//   data-view                    change the view state on click
//   data-bind                    keep a view key equal to a field's value
//   data-check                   on a form: a query that refuses its fields as they are typed
//   data-download                save what a query answers, with data-arguments
import { download } from "./files.js";
import { notify } from "./notices.js";
import { query, request, send } from "./sync.js";
import { setView } from "./view.js";

const argumentsOf = (element) => JSON.parse(element.dataset.arguments ?? "{}");
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function fieldsOf(form) {
  const named = [...form.elements].filter((field) => field.name && field.type !== "submit");
  const given = named.filter((field) => field.type !== "radio" || field.checked);
  return { ...argumentsOf(form), ...Object.fromEntries(given.map((f) => [f.name, valueOf(f)])) };
}

function showError(form, message) {
  form.querySelector(".form-error").textContent = message ?? "";
  form.toggleAttribute("data-invalid", Boolean(message));
}

document.addEventListener("click", ({ target }) => {
  const element = target.closest("[data-action], [data-view], [data-download]");
  if (!element || element.matches("form, input, select")) return;
  const { view, action, download: file } = element.dataset;
  if (view) setView(JSON.parse(view));
  if (action) send(action, argumentsOf(element));
  if (file) download(file, argumentsOf(element));
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.dataset.action || form.hasAttribute("aria-busy")) return;
  const pressed = event.submitter?.name ? { [event.submitter.name]: event.submitter.value } : {};
  form.setAttribute("aria-busy", "true");
  const outcome = await request(form.dataset.action, { ...fieldsOf(form), ...pressed });
  form.removeAttribute("aria-busy");
  showError(form, outcome.error);
  if (outcome.error) return;
  if (outcome.notice) notify(outcome.notice);
  if (form.dataset.view) setView(JSON.parse(form.dataset.view));
  if (form.closest("#slot-dialog")) setView({ dialog: null });
});

function commit(field) {
  delete field.dataset.typed;
  const { bind, action } = field.dataset;
  if (bind) setView({ [bind]: valueOf(field) });
  if (action) send(action, { ...argumentsOf(field), value: valueOf(field) });
}

async function check(form) {
  const fields = fieldsOf(form);
  const refusal = await query(form.dataset.check, fields).catch((error) => error.message);
  if (JSON.stringify(fields) === JSON.stringify(fieldsOf(form))) showError(form, refusal);
}

document.addEventListener("change", ({ target }) => target.type !== "range" && commit(target));

document.addEventListener("input", ({ target }) => {
  if (target.type === "range") commit(target);
  else target.dataset.typed = "";
  if (target.form?.dataset.check) check(target.form);
});
