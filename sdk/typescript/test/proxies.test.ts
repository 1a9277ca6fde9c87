import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { Agent, EnvHttpProxyAgent, ProxyAgent, setGlobalDispatcher } from "undici";
import { Unless } from "unless-client";
import { routeFor } from "../src/proxies.js";
import { limit, listen } from "./support.js";

test("the environment's proxy is used for other machines only", limit, async (t) => {
  const intercepted: string[] = [];
  const proxy = createServer((socket) => {
    socket.once("data", (request) => {
      intercepted.push(request.toString());
      socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
    });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());
  process.env.http_proxy = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  // This is what NODE_USE_ENV_PROXY does in the releases of Node.js that have it.
  setGlobalDispatcher(new EnvHttpProxyAgent({ noProxy: "" }));

  const local = await listen(t, (_, response) => response.end('{"status": "ok"}'));
  for (const host of ["127.0.0.1", "127.1", "localhost"]) {
    assert.equal((await new Unless({ url: local.replace("127.0.0.1", host) }).health()).status, "ok");
  }
  assert.equal(intercepted.length, 0);

  await assert.rejects(new Unless({ url: "http://unless.invalid" }).health());
  assert.match(intercepted.join(), /unless\.invalid/);
});

test("a worker's thread is given the environment's proxy for the same servers", () => {
  Object.assign(process.env, { http_proxy: "http://127.0.0.1:1", https_proxy: "http://127.0.0.1:2", no_proxy: ".a.invalid, b.invalid:81" });
  setGlobalDispatcher(new EnvHttpProxyAgent());
  const proxyOf = (url: string) => routeFor(new URL(url), {}, { tls: undefined, proxy: undefined, ownFetch: false })?.proxy;
  for (const url of ["http://localhost", "http://x.a.invalid", "http://b.invalid:81"]) assert.equal(proxyOf(url), undefined, url);
  assert.deepEqual(["http://b.invalid", "https://xa.invalid"].map(proxyOf), ["http://127.0.0.1:1", "http://127.0.0.1:2"]);
});

test("a thread goes round no global dispatcher but the plain one, whatever a bundler has named that", () => {
  const route = () => routeFor(new URL("http://unless.invalid"), {}, { tls: undefined, proxy: undefined, ownFetch: false });
  setGlobalDispatcher(new ProxyAgent("http://127.0.0.1:1"));
  assert.equal(route(), undefined);
  setGlobalDispatcher(new (class Minified extends Agent {})());
  assert.equal(route()?.base, "http://unless.invalid/");
});
