// Talks to the server through one Dash callback. Dash discards a superseded response, so only one
// request is ever in flight, and whatever happens meanwhile waits for the next.
import { notify } from "./notices.js";
import { fillSlots, onReply } from "./slot.js";
import { onView, resetView, view, viewedModel } from "./view.js";

const REST_MS = 180; // after the last action, before the slower panels catch up
const DRAW_MS = 400;
const BUSY_MS = 100;
const IDLE_MS = 1500; // to notice another tab's commands, or a changed file
const SILENCE_MS = 10000;

const tabId = Math.random().toString(36).slice(2);
const feedListeners = new Map();
const lastFeeds = new Map();
const waiting = new Map();
let actions = [];
let digests = {};
let count = 0;
let inFlight = null;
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

/** Resolves once the user has stopped stepping, when slow drawing delays no key. */
export async function atRest() {
  while (performance.now() - lastActionAt < DRAW_MS) {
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
  if (inFlight) return;
  clearTimeout(timer);
  const resting = performance.now() - lastActionAt >= REST_MS;
  inFlight = { id: ++count, model: viewedModel, actions, digests, resting };
  Object.assign(inFlight, { view: structuredClone(view), waiting: [...waiting.keys()] });
  [actions, isDirty] = [[], false];
  window.dash_clientside.set_props("request", { data: inFlight });
  timer = setTimeout(checkServer, SILENCE_MS);
}

function receive(reply) {
  if (reply.id !== inFlight?.id) return;
  clearTimeout(timer);
  [inFlight, digests, running] = [null, reply.digests, reply.running];
  fillSlots(reply.panels);
  queueMicrotask(() => settle(reply)); // once React has drawn the panels
}

function settle(reply) {
  document.body.toggleAttribute("data-running", running);
  document.body.toggleAttribute("data-offline", false);
  if (reply.view) resetView(reply.model, reply.view);
  for (const [token, outcome] of Object.entries(reply.outcomes)) {
    waiting.get(token)?.(outcome);
    waiting.delete(token);
  }
  if (isDirty) flush();
  else timer = setTimeout(flush, pause(reply));
  for (const [name, text] of Object.entries(reply.feeds)) publish(name, JSON.parse(text));
}

function pause(reply) {
  if (reply.running || reply.working || waiting.size) return BUSY_MS;
  return reply.rested ? IDLE_MS : REST_MS;
}

function publish(name, data) {
  lastFeeds.set(name, data);
  if (data?.error) return notify(data.error, "error");
  for (const listener of feedListeners.get(name) ?? []) listener(data);
}

/** Dash says nothing when a request fails, so find out whether it is slow or lost. */
async function checkServer() {
  const asked = inFlight;
  const isThere = await fetch("assets/logo.svg", { cache: "no-store" }).then(
    (response) => response.ok,
    () => false,
  );
  if (inFlight !== asked) return;
  document.body.toggleAttribute("data-offline", !isThere);
  if (isThere) {
    [inFlight, digests] = [null, {}];
    flush();
  } else timer = setTimeout(checkServer, IDLE_MS);
}

window.dash_clientside = { ...window.dash_clientside, onnxstep: { start: () => markReady() } };
onReply(receive);
onView(soon);
soon();
