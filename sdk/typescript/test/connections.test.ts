import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, request } from "node:http";
import https from "node:https";
import { type AddressInfo, connect, type Server as Listener } from "node:net";
import { join } from "node:path";
import { type Duplex, pipeline } from "node:stream";
import { after, describe, test, type TestContext } from "node:test";
import { Unless, UnreachableError } from "unless-client";
import { Server } from "../examples/server.js";
import { program } from "./program.js";
import { collect, limit, reaches } from "./support.js";

const server = new Server();
await server.start(["--lease", "2s", ...["options", "environment", "dispatcher", "signal"].flatMap((kind) => ["--pull", kind])]);
after(() => server.remove());
const unless = new Unless({ url: server.url });

const [certFile, keyFile] = [join(server.dir, "cert.pem"), join(server.dir, "key.pem")];
const subject = ["-subj", "/CN=unless", "-addext", "subjectAltName=IP:127.0.0.1,DNS:unless.invalid"];
const newKey = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", keyFile];
execFileSync("openssl", ["req", "-x509", ...newKey, ...subject, "-out", certFile], { stdio: "pipe" });
const [cert, key] = [readFileSync(certFile, "utf8"), readFileSync(keyFile, "utf8")];
const ignore = () => undefined;

async function portOf(t: TestContext, listener: Listener): Promise<number> {
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => void listener.close());
  return (listener.address() as AddressInfo).port;
}

/** Stands in front of the server with TLS, and records who has called. */
async function gateway(t: TestContext, options: https.ServerOptions = {}) {
  const callers = new Set<string>();
  const listener = https.createServer({ cert, key, ...options }, (incoming, response) => {
    callers.add([incoming.headers.authorization, incoming.headers["x-gateway"]].join());
    const onward = request(new URL(incoming.url ?? "", server.url), { method: incoming.method }, (answer) => {
      pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.headers), ignore);
    });
    response.on("close", () => onward.destroy());
    incoming.pipe(onward.on("error", ignore));
  });
  const port = await portOf(t, listener);
  return { port, url: `https://127.0.0.1:${port}`, callers };
}

/** A proxy whose every tunnel leads to one port. */
async function tunnels(t: TestContext, port: number) {
  const users = new Set<string | undefined>();
  const listener = createServer().on("connect", (incoming: IncomingMessage, socket: Duplex) => {
    users.add(incoming.headers["proxy-authorization"]);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    pipeline(socket, connect(port, "127.0.0.1"), socket, ignore);
  });
  return { url: `http://me:p%40ss@127.0.0.1:${await portOf(t, listener)}`, users };
}

async function runsOnce(kind: string): Promise<void> {
  await unless.kind(kind).schedule("k", null, { after: 0 });
  await reaches(unless, kind, "k", "completed");
  assert.equal((await unless.kind(kind).timeline("k")).actions[0]?.attempt, 1);
}

void describe("a worker's heartbeats take the client's way to the server", { concurrency: true }, () => {
  const handler = "() => block(3000)";
  const undici = `const { Agent, EnvHttpProxyAgent, setGlobalDispatcher } = await import("undici");`;

  test("with its token, headers, certificates and proxy", limit, async (t) => {
    const front = await gateway(t, { ca: cert, requestCert: true });
    const proxy = await tunnels(t, front.port);
    const client = { url: front.url, token: "t0ken\r\n", headers: { "x-gateway": "in" }, tls: { ca: cert, cert, key }, proxy: proxy.url };
    const worker = program(t, { client, kind: "options", handler });
    await runsOnce("options");
    assert.equal(await worker.stop(), 0);
    assert.equal(worker.log(), "");
    await new Unless(client).health();
    assert.deepEqual([[...front.callers], [...proxy.users]], [["Bearer t0ken,in"], [`Basic ${btoa("me:p@ss")}`]]);
  });

  test("with the environment's proxy and authorities", limit, async (t) => {
    const proxy = await tunnels(t, (await gateway(t)).port);
    const env = { https_proxy: proxy.url, no_proxy: "", NODE_EXTRA_CA_CERTS: certFile };
    const before = `${undici} setGlobalDispatcher(new EnvHttpProxyAgent());`;
    program(t, { client: { url: "https://unless.invalid" }, kind: "environment", handler, before, env });
    await runsOnce("environment");
  });

  test("through the event loop, if only the global dispatcher trusts the server", limit, async (t) => {
    const before = `${undici} setGlobalDispatcher(new Agent({ connect: { ca: ${JSON.stringify(cert)} } }));`;
    const env = { http_proxy: "", https_proxy: "", HTTP_PROXY: "", HTTPS_PROXY: "" };
    const worker = program(t, { client: { url: (await gateway(t)).url }, kind: "dispatcher", handler: "() => {}", before, env });
    await runsOnce("dispatcher");
    await worker.logs(/heartbeats share the event loop/);
  });
});

test("a refusal by TLS is unreachable, and is not repeated", limit, async (t) => {
  const [untrusted, demanding] = [await gateway(t), await gateway(t, { ca: cert, requestCert: true, maxVersion: "TLSv1.2" })];
  const clients = [
    { url: untrusted.url },
    { url: untrusted.url.replace("127.0.0.1", "localhost"), tls: { ca: cert } },
    { url: demanding.url, tls: { ca: cert } },
    { url: server.url.replace("http:", "https:") },
  ];
  for (const options of clients) {
    const client = new Unless({ ...options, retryFor: 3_600_000 });
    const kind = client.kind("tls");
    await assert.rejects(kind.cancel("k", { issuedAt: new Date() }), UnreachableError);
    await assert.rejects(kind.schedule("k", null, { after: 0 }), UnreachableError);
    await assert.rejects(kind.retry("k"), UnreachableError);
    await assert.rejects(kind.waitFor("k"), UnreachableError);
    await assert.rejects(collect(client.events({ cursor: "start" })), UnreachableError);
    await assert.rejects(kind.worker(ignore).run(), UnreachableError);
  }
  assert.equal(untrusted.callers.size + demanding.callers.size, 0);
});

test("settings that cannot work are refused at once, and quote no secret", () => {
  assert.throws(() => new Unless({ fetch, tls: { ca: cert } }), /fetch cannot go with tls/);
  assert.throws(() => new Unless({ proxy: "me:s3cret@proxy" }), /^TypeError: proxy must be an http:\/\/ or https:\/\/ URL$/);
  assert.throws(() => new Unless({ headers: { "x-key": "s3\ncret" } }), /^TypeError: the header x-key must be printable ASCII$/);
  assert.throws(() => new Unless({ tls: { cert, key: "not a key" } }));
});

test("one signal serves many calls with one listener, and keeps none", limit, async () => {
  const controller = new AbortController();
  const { signal } = controller;
  const listeners = () => getEventListeners(signal, "abort").length;
  const kind = unless.kind("signal");
  const keys = Array.from({ length: 12 }, (_, i) => String(i));
  const scheduled = keys.map((key) => kind.schedule(key, null, { after: "1h", signal }));
  assert.equal(listeners(), 1);
  await Promise.all(scheduled);
  assert.equal(listeners(), 0);
  const waits = keys.flatMap((key) => [kind.waitFor(key, { signal }), collect(unless.events({ kind: "signal", key, signal }))]);
  const ended = Promise.allSettled([...waits, kind.worker(ignore).run({ signal })]);
  await kind.timeline("0");
  assert.equal(listeners(), 1);
  controller.abort();
  await ended;
  assert.equal(listeners(), 0);
});
