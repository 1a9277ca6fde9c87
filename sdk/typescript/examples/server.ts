// Runs `unless serve` on loopback, for the example and the tests.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** Builds the checkout's program, unless UNLESS_BIN names one. It sets that variable, which a TestServer reads too. */
export function binary(): string {
  if (process.env.UNLESS_BIN) return process.env.UNLESS_BIN;
  const dir = mkdtempSync(join(tmpdir(), "unless-bin-"));
  process.once("exit", () => rmSync(dir, { recursive: true }));
  const path = join(dir, "unless");
  execFileSync("go", ["build", "-o", path, "./cmd/unless"], { cwd: fileURLToPath(new URL("../../../..", import.meta.url)) });
  process.env.UNLESS_BIN = path;
  return path;
}

export class Server {
  readonly dir = mkdtempSync(join(tmpdir(), "unless-"));
  readonly #binary = binary();
  url = "http://127.0.0.1:0";
  #process: ChildProcess | undefined;

  /** After a kill, it comes back with the same data and address. */
  async start(flags: string[], env: Record<string, string> = {}): Promise<void> {
    const args = ["serve", "--data", join(this.dir, "data"), "--listen", new URL(this.url).host, "--log-level", "error", ...flags];
    const child = spawn(this.#binary, args, { env, stdio: ["ignore", "pipe", "inherit"] });
    this.#process = child;
    process.once("exit", () => child.kill("SIGKILL"));
    for await (const line of createInterface(child.stdout)) {
      this.url = line.replace("listening on ", "");
      return;
    }
    throw new Error("unless serve ended before it listened");
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async remove(): Promise<void> {
    await this.kill();
    rmSync(this.dir, { recursive: true });
  }
}
