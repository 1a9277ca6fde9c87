import { BlockList, isIP } from "node:net";
import nodeTls from "node:tls";
import type { Dispatcher } from "undici";

/** Certificates and keys in PEM, as `tls.connect` takes them. */
export interface TlsOptions {
  /** The authorities to trust, in place of the usual ones. */
  ca?: string | Buffer | (string | Buffer)[] | undefined;
  cert?: string | Buffer | undefined;
  key?: string | Buffer | undefined;
  passphrase?: string | undefined;
}

/** What a client's options say of the way to its server. */
export interface Connection {
  tls: TlsOptions | undefined;
  proxy: string | undefined;
  ownFetch: boolean;
}

/** The way to a server as plain data, which can be given to another thread. */
export interface Route {
  base: string;
  headers: Record<string, string>;
  tls: { ca?: string[]; cert?: string; key?: string; passphrase?: string };
  proxy: string | undefined;
}

const ownAddresses = new BlockList();
ownAddresses.addSubnet("127.0.0.0", 8);
ownAddresses.addAddress("0.0.0.0");
ownAddresses.addAddress("::1", "ipv6");
ownAddresses.addAddress("::", "ipv6");

const proxyVariables = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"];

function isThisMachine({ hostname }: URL): boolean {
  const host = hostname.replace(/^\[|[\].]$/g, "");
  const version = isIP(host);
  if (version === 0) return host === "localhost" || host.endsWith(".localhost");
  return ownAddresses.check(host, version === 6 ? "ipv6" : "ipv4");
}

export function checkedConnection(options: { tls?: TlsOptions; proxy?: string | URL; fetch?: typeof fetch }): Connection {
  const { tls } = options;
  const proxy = options.proxy ? String(options.proxy) : undefined;
  if (options.fetch && (tls ?? proxy)) throw new TypeError("fetch cannot go with tls or proxy, since it makes its own connections");
  // The error of URL would quote the proxy's password.
  if (proxy && !(/^https?:\/\//.test(proxy) && URL.canParse(proxy))) throw new TypeError("proxy must be an http:// or https:// URL");
  // A key that cannot be read is the caller's mistake, and must not look like a server that is away.
  if (tls) nodeTls.createSecureContext(tls);
  return { tls, proxy, ownFetch: options.fetch !== undefined };
}

/**
 * Says how the global fetch connects. undici's dispatchers are known by their fields, since a bundler renames classes.
 * One that is taken for "other" by mistake costs a worker its thread, and sends nothing the wrong way.
 */
function globalDispatcher(): "direct" | "environment" | "other" {
  const [older, newer] = [1, 2].map((version) => Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`)) as unknown);
  const has = (dispatcher: unknown, field: string) => Object.getOwnPropertySymbols(Object(dispatcher)).some((s) => s.description === field);
  // Since Node.js 26, the older place may hold only a wrapper of the newer.
  const dispatcher = has(older, "onClosed") ? older : (newer ?? older);
  if (dispatcher === undefined || has(dispatcher, "factory")) return "direct";
  return has(dispatcher, "no proxy agent") ? "environment" : "other";
}

/** Node.js follows the environment only if it is told to, by a flag, a variable or a dispatcher. */
function followsEnvironment(): boolean {
  const flags = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? "").split(" ")];
  const asked = process.env.NODE_USE_ENV_PROXY === "1" || flags.includes("--use-env-proxy");
  return globalDispatcher() === "environment" || (asked && process.allowedNodeEnvironmentFlags.has("--use-env-proxy"));
}

function environmentProxy(server: URL): string | undefined {
  if (isThisMachine(server) || !followsEnvironment()) return undefined;
  const variable = (name: string) => process.env[name] ?? process.env[name.toUpperCase()] ?? "";
  const secure = server.protocol === "https:";
  const names = [server.hostname, `${server.hostname}:${server.port || (secure ? 443 : 80)}`];
  for (const entry of variable("no_proxy")
    .toLowerCase()
    .split(/[,\s]+/)) {
    const domain = entry.replace(/^\*?\./, "");
    if (entry === "*" || (domain && names.some((name) => `.${name}`.endsWith(`.${domain}`)))) return undefined;
  }
  return (secure && variable("https_proxy")) || variable("http_proxy") || undefined;
}

/**
 * When Node.js follows the environment's proxy, as under NODE_USE_ENV_PROXY, it does so even for the caller's own
 * machine. The proxy would get the token, and take the address for one of its own.
 */
function needsOwnDispatcher(server: URL, { tls, proxy }: Connection): boolean {
  const mayBeProxied = proxyVariables.some((name) => process.env[name]);
  return (tls ?? proxy) !== undefined || (mayBeProxied && isThisMachine(server));
}

async function dispatcherFor(server: URL, { tls, proxy = environmentProxy(server) }: Connection): Promise<Dispatcher> {
  // Few programs need undici, and it is slow to load.
  const { Agent, ProxyAgent } = await import("undici");
  return proxy ? new ProxyAgent({ uri: proxy, requestTls: { ...tls } }) : new Agent({ connect: { ...tls } });
}

/** Clients with no settings of their own share their connections. */
let direct: Promise<unknown> | undefined;

export function fetchFor(server: URL, connection: Connection): typeof fetch {
  if (!needsOwnDispatcher(server, connection)) return fetch;
  let dispatcher: Promise<unknown> | undefined;
  return async (url, init) => {
    if (connection.tls ?? connection.proxy) dispatcher ??= dispatcherFor(server, connection);
    else dispatcher = direct ??= dispatcherFor(server, connection);
    return fetch(url, { ...init, dispatcher: (await dispatcher) as RequestInit["dispatcher"] });
  };
}

/** Newer releases of Node.js let each thread change the authorities that it trusts. */
function trustedHere(): string[] | undefined {
  const trusted = (nodeTls as { getCACertificates?: () => string[] }).getCACertificates?.();
  return trusted?.length ? trusted : undefined;
}

export function routeFor(server: URL, headers: Record<string, string>, connection: Connection): Route | undefined {
  const knownDispatcher = globalDispatcher() !== "other";
  if (connection.ownFetch || !(knownDispatcher || needsOwnDispatcher(server, connection))) return undefined;
  const { ca = server.protocol === "https:" ? trustedHere() : undefined, cert, key, passphrase } = connection.tls ?? {};
  const tls = { ca: ca ? [ca].flat().map(String) : undefined, cert: cert?.toString(), key: key?.toString(), passphrase };
  return { base: server.href, headers, tls, proxy: connection.proxy ?? environmentProxy(server) };
}
