// A worker's thread. It sends the claims, heartbeats and results, so that a blocked event loop costs no job its lease.
import { writeSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import { onAbort } from "../signals.js";
import { clearTimeout, setTimeout } from "../timers.js";
import { Connections } from "./http.js";
import { Leases } from "./leases.js";
import { type Call, failed, type FromThread, type Reply, type Settings, type ToThread } from "./messages.js";
import { Watchdog } from "./watchdog.js";

const { kind, route, abandonAfter, maxBlocked } = workerData as Settings;
let connections = route && new Connections(route);
/** The worker's calls that are under way here. */
const calls = new Map<number, AbortController>();
/** The calls that the worker is making for this thread. */
const relayed = new Map<number, (reply: Reply) => void>();
let lastId = 0;

function tell(message: FromThread): void {
  parentPort?.postMessage(message);
}

/** A thread's console goes through the event loop that is blocked. */
function shout(text: string): void {
  try {
    writeSync(2, `unless: the worker of ${kind}: ${text}\n`);
  } catch {
    // With standard error closed or full, the leases still matter.
  }
}

function relay(call: Call, signal: AbortSignal): Promise<Reply> {
  const id = ++lastId;
  tell({ type: "call", id, call });
  return new Promise<Reply>((resolve) => {
    relayed.set(id, resolve);
    onAbort(signal, () => tell({ type: "abort", id }));
  }).finally(() => relayed.delete(id));
}

async function send(call: Call, signal?: AbortSignal): Promise<Reply> {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(new Error(`timed out after ${call.timeout} ms`)), call.timeout);
  const stopListening = onAbort(signal, () => limit.abort());
  try {
    return await (connections ? connections.send(call, limit.signal) : relay(call, limit.signal));
  } catch (error) {
    return failed(error);
  } finally {
    clearTimeout(timer);
    stopListening();
  }
}

const leases = new Leases({
  send,
  tell,
  abandonAfter,
  onOverdue: (businessKey) => {
    const text = `the event loop is blocked, so ${JSON.stringify(businessKey)} cannot be stopped, and is given up`;
    watchdog.ifBlocked(() => shout(text));
  },
});

const watchdog = new Watchdog(maxBlocked, {
  ping: () => tell({ type: "ping" }),
  onSlow: (ms) => shout(`the event loop has been blocked for ${ms / 1000} s; jobs held: ${leases.count}`),
  onStuck: (ms) => {
    shout(`the event loop has been blocked for ${ms / 1000} s, which is maxBlocked; jobs given up: ${leases.count}`);
    leases.dropAll();
  },
});

async function serve(id: number, call: Call): Promise<void> {
  const controller = new AbortController();
  calls.set(id, controller);
  const reply = await send(call, controller.signal);
  calls.delete(id);
  const gates = call.path === "v1/claim" ? await leases.hold(reply) : undefined;
  tell({ type: "reply", id, reply, gates });
}

parentPort?.on("message", (message: ToThread) => {
  switch (message.type) {
    case "call":
      void serve(message.id, message.call);
      break;
    case "abort":
      calls.get(message.id)?.abort();
      break;
    case "reply":
      relayed.get(message.id)?.(message.reply);
      break;
    case "release":
      leases.release(message.token);
      break;
    case "relayAll":
      connections = undefined;
      break;
    case "pong":
      watchdog.pong();
      break;
  }
});
