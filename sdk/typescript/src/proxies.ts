import { BlockList, isIP } from "node:net";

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

let direct: Promise<unknown> | undefined;

async function fetchDirectly(...[url, init]: Parameters<typeof fetch>): Promise<Response> {
  // Few programs need undici, and it is slow to load.
  direct ??= import("undici").then(({ Agent }) => new Agent());
  return fetch(url, { ...init, dispatcher: (await direct) as RequestInit["dispatcher"] });
}

/**
 * Returns the fetch for a server. When Node.js follows the environment's proxy, as under NODE_USE_ENV_PROXY, it does so
 * even for the caller's own machine. The proxy would get the token, and take the address for one of its own.
 */
export function fetchFor(server: URL): typeof fetch {
  const mayBeProxied = proxyVariables.some((name) => process.env[name]);
  return mayBeProxied && isThisMachine(server) ? fetchDirectly : fetch;
}
