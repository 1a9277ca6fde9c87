// Runs a throw-away PostgreSQL on a Unix socket, for the examples and the tests.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** Debian keeps the programs off the PATH. */
function program(name: string): string {
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian) ? readdirSync(debian) : [];
  return versions.map((version) => join(debian, version, "bin", name)).findLast(existsSync) ?? name;
}

/** PostgreSQL refuses to run as root. */
function account(dir: string): { uid?: number; gid?: number } {
  if (process.getuid?.() !== 0) return {};
  const id = (flag: string) => Number(execFileSync("id", [flag, "postgres"], { encoding: "utf8" }));
  const [uid, gid] = [id("-u"), id("-g")];
  chownSync(dir, uid, gid);
  return { uid, gid };
}

export async function startPostgres(): Promise<{ url: string; remove: () => Promise<void> }> {
  const dir = mkdtempSync(join(tmpdir(), "unless-pg-"));
  const options = { cwd: dir, ...account(dir) };
  const data = ["-D", join(dir, "data")];
  execFileSync(program("initdb"), [...data, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"], options);
  const flags = [...data, "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off", "-c", "shared_buffers=16MB"];
  const child = spawn(program("postgres"), flags, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(child, "exit");
  process.once("exit", () => child.kill("SIGQUIT"));
  await new Promise<void>((resolve, reject) => {
    const log: string[] = [];
    const lines = createInterface(child.stderr).on("line", (line) => {
      log.push(line);
      if (!line.includes("ready to accept connections")) return;
      lines.removeAllListeners("line");
      resolve();
    });
    ended.then(() => reject(new Error(`PostgreSQL ended before it listened:\n${log.join("\n")}`)), reject);
  });
  const remove = async () => {
    // With this signal, it lets the connections that are closing end by themselves.
    child.kill("SIGTERM");
    const impatience = setTimeout(() => child.kill("SIGQUIT"), 5000);
    await ended;
    clearTimeout(impatience);
    rmSync(dir, { recursive: true });
  };
  return { url: `postgres://postgres@localhost:5432/postgres?host=${encodeURIComponent(dir)}`, remove };
}
