// Sends the tab's actions and view to the server, and takes the parts that have changed. Only one
// request is ever in flight, and whatever happens meanwhile waits for the next.
import { notify } from "./notices.js";
import { fillSlots } from "./slot.js";
import { onView, resetView, view, viewedModel } from "./view.js";

const REST_MS = 180; // after the last action, before the slower panels catch up
const DRAW_MS = 400;
const BUSY_MS = 100;
const IDLE_MS = 1500; // to notice another tab's commands, or a changed file
const SECONDARY = ["tabs", "tab", "stack"]; // after a move, the eye is on the graph and the inspector

const tabId = Math.random().toString(36).slice(2);
const feedListeners = new Map();
const lastFeeds = new Map();
const waiting = new Map();
let actions = [];
let digests = {};
let count = 0;
let isInFlight = false;
let isDirty = false;
let lastActionAt = 0;
let timer;
let markReady;

/** Resolves once Dash has drawn the frame, with #graph and the other containers. */
export const ready = new Promise((resolve) => (markReady = resolve));
export let running = false;

/** Send an action. Resolves to its outcome, `{error}` or `{notice}`, once it has been done. */
export function request(name, args = {}) {
  const token = `${tabId}-${++count}`;
  actions.push({ name, arguments: args, token });
  lastActionAt = performance.now();
  const outcome = new Promise((resolve) => waiting.set(token, resolve));
  soon();
  return outcome;
}

/** Send an action, and show its outcome as a notice. */
export async function send(name, args) {
  const outcome = await request(name, args);
  if (outcome.error) notify(outcome.error, "error");
  else if (outcome.notice) notify(outcome.notice);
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

function soon() {
  if (!isDirty) queueMicrotask(flush); // one event often changes the view and sends an action
  isDirty = true;
}

async function flush() {
  await ready;
  if (isInFlight) return;
  clearTimeout(timer);
  const resting = performance.now() - lastActionAt >= REST_MS;
  const tokens = [...waiting.keys()];
  const asked = { model: viewedModel, view, actions, waiting: tokens, digests, resting };
  [actions, isDirty, isInFlight] = [[], false, true];
  const reply = await exchange(asked);
  isInFlight = false;
  if (reply) settle(reply);
  else timer = setTimeout(flush, IDLE_MS);
}

/** Returns the reply, if there is one. No action is sent twice, since it may have been done. */
async function exchange(asked) {
  const body = JSON.stringify(asked);
  const response = await fetch("sync", { method: "POST", body }).catch(() => null);
  // A server that refuses us is another one, on the port that ours has left.
  const isThere = response !== null && response.status !== 403;
  document.body.toggleAttribute("data-offline", !isThere);
  if (isThere) return answerOf(response).catch((error) => notify(error.message, "error"));
}

function settle({ state, panels, feeds }) {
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
  fillSlots(panels, "stop" in feeds ? SECONDARY : []);
  if (state.view) resetView(state.model, state.view);
  for (const [name, data] of Object.entries(feeds)) publish(name, data);
}

function pause({ working, rested }) {
  if (running || working || waiting.size) return BUSY_MS;
  return rested ? IDLE_MS : REST_MS;
}

function publish(name, data) {
  lastFeeds.set(name, data);
  if (data?.error) return notify(data.error, "error");
  for (const listener of feedListeners.get(name) ?? []) listener(data);
}

window.dash_clientside = { ...window.dash_clientside, onnxstep: { start: () => markReady() } };
onView(soon);
soon();
