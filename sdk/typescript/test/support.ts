import { once } from "node:events";
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import type { Handler, Kind, State, Unless, WorkerOptions } from "unless-client";

export const limit = { timeout: 30_000 };

export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}

/** Blocks the event loop, as a long computation does, but leaves the processor to other tests. */
export function block(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** Waits for the event that puts the key's action in a state. */
export async function reaches(unless: Unless, kind: string, key: string, state: State): Promise<void> {
  for await (const event of unless.events({ kind, key, cursor: "start" })) if (event.state === state) return;
}

/** Runs a worker until the test ends, or until the returned function is called. */
export function work<P>(t: TestContext, kind: Kind<P>, handler: Handler<P>, options: WorkerOptions = {}) {
  const controller = new AbortController();
  const running = kind.worker(handler, { onError: () => undefined, log: () => undefined, ...options }).run({ signal: controller.signal });
  const stop = () => (controller.abort(), running);
  t.after(stop);
  return stop;
}

export async function listen(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

type Fault = (forward: () => Promise<unknown>, response: ServerResponse) => unknown;

export const loseAnswer: Fault = async (forward, response) => {
  await forward();
  response.destroy();
};

/** Stands in front of the server, and gives the first request for a path to a fault. It records that path's bodies. */
export async function proxy(t: TestContext, target: string, path: string, fault: Fault) {
  const bodies: string[] = [];
  const url = await listen(t, (request, response) => {
    const gone = new AbortController();
    response.on("close", () => gone.abort());
    const pass = async () => {
      const body = await text(request);
      const forward = () => fetch(new URL(request.url ?? "", target), { method: request.method, body: body || null, signal: gone.signal });
      if (request.url === path && bodies.push(body) === 1) return fault(forward, response);
      const answer = await forward();
      return response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") ?? "" }).end(await answer.text());
    };
    pass().catch(() => response.destroy());
  });
  return { url, bodies };
}
