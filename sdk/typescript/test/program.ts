// Runs a worker as a program of its own, for tests that watch its output and its exit.
import { spawn } from "node:child_process";
import { once } from "node:events";
import type { TestContext } from "node:test";
import type { ClientOptions, WorkerOptions } from "unless-client";

interface Program {
  client: ClientOptions;
  kind: string;
  /** The source of the handler. It may call block(ms). */
  handler: string;
  options?: WorkerOptions;
  /** Code to run before the package is loaded. */
  before?: string;
  env?: Record<string, string>;
}

export function program(t: TestContext, { client, kind, handler, options = {}, before = "", env }: Program) {
  const source = `
    ${before}
    const { Unless } = await import("unless-client");
    const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
    const stop = new AbortController();
    process.stdin.on("end", () => stop.abort()).resume();
    new Unless(${JSON.stringify(client)}).kind("${kind}").worker(${handler}, ${JSON.stringify(options)}).run({ signal: stop.signal });`;
  const child = spawn(process.execPath, ["--input-type=module", "--eval", source], { env: { ...process.env, ...env } });
  t.after(() => child.kill("SIGKILL"));
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log += text));
  const exit = once(child, "close").then(([code]) => code as number);
  return {
    exit,
    log: () => log,
    logs: async (pattern: RegExp) => {
      while (!pattern.test(log)) await once(child.stderr, "data");
    },
    stop: () => (child.stdin.end(), exit),
  };
}
