import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { clearTimeout, setTimeout } from "./timers.js";

const startTimeout = 60_000;
const stopTimeout = 15_000;
const logLines = 200;

/** These could send a test's commands or traces to a real service. */
const withheld = /^(UNLESS|OTEL)_/i;

function notStarted(error: NodeJS.ErrnoException): Error {
  const given = process.env.UNLESS_BIN;
  const message = given
    ? `UNLESS_BIN is ${JSON.stringify(given)}, but that is no program`
    : "the program unless is not on the PATH: install it, or give its path in UNLESS_BIN";
  return error.code === "ENOENT" || error.code === "EACCES" ? new Error(message, { cause: error }) : error;
}

/** The process of a server on fake time. It stops when its standard input is closed, as that is when this process dies. */
export class ServerProcess {
  /** The server's address, once it answers. */
  readonly url: Promise<string>;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #ended: Promise<void>;
  readonly #log: string[] = [];

  constructor(flags: readonly string[], env: Record<string, string>) {
    const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !withheld.test(name)));
    const fixed = ["serve", "--fake-time", "--stop-with-stdin", "--json", "--listen=127.0.0.1:0", "--log-level=warn"];
    const program = process.env.UNLESS_BIN?.length ? process.env.UNLESS_BIN : "unless";
    const child = spawn(program, [...fixed, ...flags], { env: { ...inherited, ...env } });
    this.#child = child;
    this.#ended = new Promise((resolve) => child.once("close", () => resolve()));
    // The pipe is broken if the server has ended first.
    child.stdin.on("error", () => undefined);
    createInterface(child.stderr).on("line", (line) => this.#note(line));
    const timer = setTimeout(() => child.kill("SIGKILL"), startTimeout);
    this.url = new Promise<string>((resolve, reject) => {
      child.once("error", (error) => reject(notStarted(error)));
      child.once("close", () => reject(new Error(`unless serve did not start:\n${this.takeLog()}`)));
      createInterface(child.stdout).on("line", (line) => {
        if (line.startsWith('{"url":')) resolve((JSON.parse(line) as { url: string }).url);
        else this.#note(line);
      });
    }).finally(() => {
      clearTimeout(timer);
      this.#letProcessEnd();
    });
  }

  #note(line: string): void {
    if (this.#log.push(line) > logLines) this.#log.shift();
  }

  /** A test that forgets to close the server must still come to an end. */
  #letProcessEnd(): void {
    this.#child.unref();
    for (const pipe of this.#child.stdio) (pipe as Socket | null)?.unref();
  }

  takeLog(): string {
    return this.#log.splice(0).join("\n");
  }

  async close(): Promise<void> {
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), stopTimeout);
    this.#child.ref();
    this.#child.stdin.end();
    await this.#ended;
    clearTimeout(timer);
  }
}
