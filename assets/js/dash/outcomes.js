// @ts-check
// Shows how a request ended. Only an answer that says it was done closes its form.
import { notify } from "../shell/notices.js";
import { setView } from "../shell/view.js";

const LOST = "The request got no answer, so it may not have been done.";

/**
 * As in web/jobs.py.
 * @typedef {object} Outcome
 * @property {string} [notice]
 * @property {string} [error]
 * @property {object} [question]
 * @property {object} [view]
 * @property {string[]} [controls]
 */

/** @param {Outcome} outcome */
export function showOutcome({ notice, error, question, view, controls = [] }) {
  const forms = controls.map(openFormOf).filter((form) => form !== null);
  if (question) return setView({ question });
  if (error) return forms.length ? undefined : notify(error, "error"); // a form has its own line
  if (notice) notify(notice);
  for (const form of forms) setView({ [form.closest("dialog")?.dataset.viewKey ?? "adding"]: null });
  if (view) setView(view);
}

/**
 * Dash's `callback_resolved` hook. By itself, it only logs a callback that failed.
 * @param {{outputs: {id: unknown}[], no_output: boolean, running?: object}} callback
 * @param {{error?: unknown}} result
 */
export function noteLostCallback({ outputs, no_output: isForAction, running }, { error }) {
  if (!error) return;
  const id = outputs[0]?.id;
  if (running && typeof id === "string" && openFormOf(id)) {
    window.dash_clientside.set_props(id, { children: LOST });
    window.dash_clientside.set_props(id.replace(/error$/, "submit"), { "aria-disabled": false });
  } else if (running || isForAction) {
    notify(LOST, "error");
  } else {
    dispatchEvent(new Event("lostrefresh"));
  }
}

/** @param {string} id */
function openFormOf(id) {
  return document.getElementById(id)?.closest("form:not(dialog:not([open]) *)") ?? null;
}
