// Sends the tab's actions and view to the server, and takes the parts that have changed. Only one
// request is ever in flight, and whatever happens meanwhile waits for the next.
import { showOutcome } from "../dash/outcomes.js";
import { notify } from "./notices.js";
import { onView, resetView, view, viewedModel } from "./view.js";

const REST_MS = 180; // after the last action, before the slower parts catch up
const TAPPING_MS = 500; // keys that come quicker than this are likely to go on coming
const DRAW_MS = 400;
const BUSY_MS = 100;
const IDLE_MS = 1500; // to notice another tab's commands, or a changed file
const ORDER_MS = 1000; // by then, a click's callback has reached the server

const tabId = Math.random().toString(36).slice(2);
const feedListeners = new Map();
const lastFeeds = new Map();
const waiting = new Map();
const unheard = { panes: {}, stores: {} }; // what arrives while Dash is starting
const changeListeners = {
  panes: (values) => Object.assign(unheard.panes, values),
  stores: (values) => Object.assign(unheard.stores, values),
};
let actions = [];
let catchingUp = [];
let digests = {};
let count = 0;
let isInFlight = false;
let isDirty = false;
let lastActionAt = 0;
let timer;
let lastGap = Infinity;
let clickedAt = -Infinity;
export let markReady;

/** Resolves once Dash has drawn the page. */
export const ready = new Promise((resolve) => (markReady = resolve));
export let running = false;

/** Whether keys have paused for longer than they do while the user taps, or else for a moment. */
export function hasStoppedTapping() {
  const wait = lastGap < TAPPING_MS ? Math.max(REST_MS, 1.5 * lastGap) : REST_MS;
  return performance.now() - lastActionAt >= wait;
}

/** Dash shows this element while any callback is under way. */
export const isDashBusy = () => document.querySelector("._dash-loading-callback") !== null;

/** Call `listener(values)` with the "panes" or the "stores" that have changed, by name. */
export function onChanges(kind, listener) {
  changeListeners[kind] = listener;
  listener(unheard[kind]);
}

/** Send an action. Resolves to its outcome, as in web/jobs.py, once it has been done. */
export function request(name, args = {}) {
  const token = `${tabId}-${++count}`;
  actions.push({ name, arguments: args, token });
  lastGap = performance.now() - lastActionAt;
  lastActionAt = performance.now();
  const outcome = new Promise((resolve) => waiting.set(token, resolve));
  refresh();
  return outcome;
}

/** Send an action, and show its outcome. */
export async function send(name, args) {
  const outcome = await request(name, args);
  showOutcome(outcome);
  return outcome;
}

/**
 * Resolves once the user has stopped stepping, when slow drawing delays no key. `lastUsedAt`
 * gives the time of any other doing that should hold it up.
 */
export async function atRest(lastUsedAt = () => 0) {
  const idleFor = () => performance.now() - Math.max(lastActionAt, lastUsedAt());
  while (idleFor() < DRAW_MS || (waiting.size && !running)) {
    await new Promise((resolve) => setTimeout(resolve, REST_MS));
  }
}

/** Call `listener(data)` whenever a feed changes. */
export function onFeed(name, listener) {
  feedListeners.set(name, [...(feedListeners.get(name) ?? []), listener]);
  if (lastFeeds.has(name)) listener(lastFeeds.get(name));
}

/** Ask the server for data. Rejects with a message that is fit to show. */
export async function query(name, args = {}, signal = undefined) {
  const body = JSON.stringify({ arguments: args, view });
  return answerOf(await fetch(`query/${name}`, { method: "POST", body, signal }));
}

export async function answerOf(response) {
  if (response.ok) {
    return response.headers.get("Content-Type")?.includes("json") ? response.json() : response;
  }
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `The server answered: ${response.statusText}.`);
}

/** Resolves once the page shows what the server has done up to now. */
export function caughtUp() {
  refresh();
  return new Promise((resolve) => catchingUp.push(resolve));
}

function refresh() {
  if (!isDirty) queueMicrotask(flush); // one event often changes the view and sends an action
  isDirty = true;
}

async function flush() {
  if (isInFlight) return;
  clearTimeout(timer);
  if (actions.length && isBehindClick()) return void (timer = setTimeout(flush, 5));
  const resting = performance.now() - lastActionAt >= REST_MS;
  const tokens = [...waiting.keys()];
  const asked = { model: viewedModel, view, actions, waiting: tokens, digests, resting };
  const waiters = catchingUp;
  [actions, catchingUp, isDirty, isInFlight] = [[], [], false, true];
  const reply = await exchange(asked);
  isInFlight = false;
  for (const resolve of waiters) resolve();
  if (reply) settle(reply);
  else timer = setTimeout(flush, IDLE_MS);
}

/** A key must not overtake the callback of a click before it, such as one that adds a breakpoint. */
const isBehindClick = () => performance.now() - clickedAt < ORDER_MS && isDashBusy();

/** Returns the reply, if there is one. No action is sent twice, since it may have been done. */
async function exchange(asked) {
  const body = JSON.stringify(asked);
  const response = await fetch("sync", { method: "POST", body }).catch(() => null);
  // A server that refuses us is another one, on the port that ours has left.
  const isThere = response !== null && response.status !== 403;
  document.body.toggleAttribute("data-offline", !isThere);
  if (isThere) return answerOf(response).catch((error) => notify(error.message, "error"));
}

function settle({ state, panes, feeds, stores }) {
  ({ digests, running } = state);
  for (const [token, outcome] of Object.entries(state.outcomes)) {
    lastActionAt = performance.now();
    waiting.get(token)?.(outcome);
    waiting.delete(token);
  }
  // Before the drawing, so that a fault there doesn't end the exchange.
  if (isDirty) queueMicrotask(flush);
  else timer = setTimeout(flush, pause(state));
  document.body.toggleAttribute("data-running", running);
  changeListeners.panes(panes);
  if (state.view) resetView(state.model, state.view);
  for (const [name, data] of Object.entries(feeds)) publish(name, data);
  changeListeners.stores(stores);
}

function pause({ working, rested }) {
  if (running || working || waiting.size) return BUSY_MS;
  if (isBehindClick()) return BUSY_MS; // its command may turn out to be a long one
  return rested ? IDLE_MS : REST_MS;
}

function publish(name, data) {
  lastFeeds.set(name, data);
  if (data?.error) return notify(data.error, "error");
  for (const listener of feedListeners.get(name) ?? []) listener(data);
}

addEventListener(
  "click",
  ({ target }) => {
    if (!target.closest?.("button[id]")) return;
    clickedAt = performance.now();
    setTimeout(refresh, BUSY_MS);
  },
  true,
);
// A slider that is being dragged is no rest either.
addEventListener("input", ({ target }) => target.type === "range" && (lastActionAt = performance.now()));
onView(refresh);
refresh();
