// What a worker and its thread say to each other.
import type { Route } from "../proxies.js";

export interface Settings {
  kind: string;
  /** Without it, every request is relayed: the worker's event loop makes it. */
  route: Route | undefined;
  abandonAfter: number;
  maxBlocked: number;
}

export interface Call {
  path: string;
  /** A call with a body is a POST. */
  body?: string | undefined;
  timeout: number;
}

export interface Answered {
  status: number;
  statusText: string;
  headers: [string, string][];
  text: string;
}

/** An Error would lose its code on the way to another thread. */
export interface Failed {
  status?: undefined;
  message: string;
  code?: string | undefined;
}

export type Reply = Answered | Failed;

/** A gate settles whether a claimed job starts or goes back to the server. Each thread changes it only if it is `open`. */
export const gate = { open: 0, started: 1, handedBack: 2 } as const;

export type ToThread =
  | { type: "call"; id: number; call: Call }
  | { type: "abort"; id: number }
  | { type: "reply"; id: number; reply: Reply }
  | { type: "release"; token: string }
  | { type: "relayAll" }
  | { type: "pong" };

export type FromThread =
  | { type: "call"; id: number; call: Call }
  | { type: "abort"; id: number }
  | { type: "reply"; id: number; reply: Reply; gates: Int32Array | undefined }
  | { type: "stop"; token: string; why: "stop" | "lost" | "lease" }
  | { type: "trouble"; reply: Reply }
  | { type: "ping" };

export function failed(error: unknown): Failed {
  const { message, code, cause } = Object(error) as { message?: string; code?: unknown; cause?: unknown };
  // The error of fetch says only "fetch failed".
  const inner = Object(cause) as { message?: string; code?: unknown };
  const known = [inner.code, code].find((each) => typeof each === "string");
  return { message: inner.message || message || known || "the request failed", code: known };
}
