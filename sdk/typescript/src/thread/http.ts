// The thread's own connections. It can load nothing but Node.js's modules, whose fetch takes no TLS or proxy settings.
import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import type { Route } from "../proxies.js";
import type { Answered, Call } from "./messages.js";

/** An idle connection is closed after this many milliseconds, before a server or a proxy is likely to do so. */
const idleTime = 4000;
const tunnelTimeout = 10_000;

const moduleFor = (url: URL) => (url.protocol === "https:" ? https : http);

async function tunnel(proxy: URL, server: URL, tls: Route["tls"]): Promise<Duplex> {
  const secure = server.protocol === "https:";
  const target = `${server.hostname}:${server.port || (secure ? 443 : 80)}`;
  const headers: Record<string, string> = { host: target };
  if (proxy.username) {
    const user = decodeURIComponent(`${proxy.username}:${proxy.password}`);
    headers["proxy-authorization"] = `Basic ${Buffer.from(user).toString("base64")}`;
  }
  const request = moduleFor(proxy).request(proxy.origin, { method: "CONNECT", path: target, headers, agent: false });
  request.setTimeout(tunnelTimeout, () => request.destroy(new Error("the proxy did not answer")));
  const [{ statusCode = 0 }, socket] = (await once(request.end(), "connect")) as [IncomingMessage, Socket];
  socket.setTimeout(0);
  if (statusCode !== 200) {
    socket.destroy();
    throw new Error(`the proxy answered ${statusCode}`);
  }
  const host = server.hostname.replace(/^\[|\]$/g, "");
  return secure ? connect({ ...tls, socket, host, servername: isIP(host) ? undefined : host }) : socket;
}

export class Connections {
  readonly #agent: http.Agent;

  constructor(private readonly route: Route) {
    const { base, tls, proxy } = route;
    const server = new URL(base);
    this.#agent = new (moduleFor(server).Agent)({ ...tls, keepAlive: true, timeout: idleTime });
    if (!proxy) return;
    const createConnection = (_: unknown, done: (error: unknown, socket?: Duplex) => void) => {
      tunnel(new URL(proxy), server, tls).then((socket) => done(null, socket), done);
    };
    Object.assign(this.#agent, { createConnection });
  }

  send({ path, body }: Call, signal: AbortSignal): Promise<Answered> {
    const url = new URL(path, this.route.base);
    const options = { method: body === undefined ? "GET" : "POST", headers: this.route.headers, agent: this.#agent, signal };
    return new Promise((resolve, reject) => {
      const request = moduleFor(url).request(url, options, (response) => {
        const { statusCode: status = 0, statusMessage: statusText = "" } = response;
        const headers = Object.entries(response.headers).map(([name, value]): [string, string] => [name, String(value)]);
        text(response).then((body) => resolve({ status, statusText, headers, text: body }), reject);
      });
      request.on("error", reject).end(body);
    });
  }
}
