import { neverConnected, refusedByTls } from "./connecting.js";
import { defaults } from "./defaults.js";
import { ApiError, type Identity, isError, messageOf, UnknownOutcomeError, UnreachableError } from "./errors.js";
import { decode, encode, toWire } from "./json.js";
import { checkedConnection, type Connection, fetchFor, type Route, routeFor, type TlsOptions } from "./proxies.js";
import { onAbort } from "./signals.js";
import { clearTimeout, now, pause, setTimeout } from "./timers.js";
import type { CallOptions, Problem } from "./types.js";

export interface ClientOptions {
  /** Where `unless serve` answers, with any path prefix. The default is http://127.0.0.1:7420. */
  url?: string | URL | undefined;
  token?: string | undefined;
  /** The server's namespace, which the rows of the outbox and the inbox name. The default is "default". */
  namespace?: string | undefined;
  /** For how many milliseconds a failed request is repeated, where that is safe. The default is 30,000. */
  retryFor?: number | undefined;
  /** How many milliseconds one request may take. The default is 35,000. One that is to wait, or imports, gets a minute more. */
  timeout?: number | undefined;
  /** More headers for every request, as a gateway may ask for. */
  headers?: Record<string, string> | undefined;
  /** The authorities to trust, and the client's own certificate. */
  tls?: TlsOptions | undefined;
  /** The URL of an HTTP proxy for every request. */
  proxy?: string | URL | undefined;
  /**
   * Replaces the global fetch, and so cannot go with `tls` or `proxy`. A function cannot be given to another thread,
   * so a worker's heartbeats then depend on the event loop.
   */
  fetch?: typeof fetch | undefined;
}

/** The longest that the server takes for a command that is to wait, or for an import. */
const longestWait = 60_000;

export interface Request extends CallOptions {
  query?: object;
  /** A request with a body is a POST. */
  body?: string;
  timeout?: number;
}

/** How long to wait after a number of failures in a row. The waits are spread, so that clients do not return together. */
export function backoff(failures: number, error: unknown): number {
  const wait = Math.min(50 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);
  return Math.max(wait, (error instanceof ApiError ? error.retryAfter : undefined) ?? 0);
}

export function isTransient(error: unknown): boolean {
  return error instanceof UnreachableError || (error instanceof ApiError && [408, 429, 500, 502, 503, 504].includes(error.status));
}

export function mayHaveLanded(error: unknown): boolean {
  if (!(error instanceof ApiError)) return !neverConnected(error);
  return error.status >= 500 && error.code !== "unavailable" && error.code !== "storage_full";
}

function retryAfter({ headers }: Response): number | undefined {
  const value = headers.get("retry-after") ?? "";
  // A date counts from the answer's own, since the local clock may be wrong.
  const ms = /^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - (Date.parse(headers.get("date") ?? "") || Date.now());
  return Number.isNaN(ms) ? undefined : Math.min(Math.max(ms, 0), 3_600_000);
}

export async function refusal(response: Response): Promise<ApiError> {
  const { status, statusText, headers } = response;
  const text = await response.text();
  const problem = headers.get("content-type")?.includes("problem+json") ? (decode(text) as Partial<Problem>) : {};
  return new ApiError({ detail: `the answer was ${status} ${statusText}`, ...problem, status }, retryAfter(response));
}

export class Transport {
  readonly #base: URL;
  readonly #headers = new Headers();
  readonly #connection: Connection;
  readonly #fetch: typeof fetch;
  readonly retryFor: number;
  readonly #timeout: number;

  constructor(options: ClientOptions) {
    const { url = "http://127.0.0.1:7420", headers = {}, tls, proxy, fetch: send } = options;
    const { retryFor = defaults.retryFor, timeout = defaults.timeout } = options;
    // A token that was read from a file ends with a line break.
    const token = options.token?.trim();
    if (options.token && !token) throw new TypeError("token is blank");
    this.#base = new URL(String(url).replace(/\/*$/, "/"));
    if (!/^https?:$/.test(this.#base.protocol) || this.#base.username || this.#base.password) {
      throw new TypeError("url must begin with http:// or https://, and have no user or password");
    }
    if (!(retryFor >= 0)) throw new RangeError("retryFor must not be negative");
    if (!(timeout > 0 && timeout < 2 ** 31)) throw new RangeError("timeout must be positive, and under 24 days");
    // The error of Headers would quote the token.
    if (token && /[^ -~]/.test(token)) throw new TypeError("token must be printable ASCII");
    for (const [name, value] of Object.entries(headers)) {
      if (/[^ -~]/.test(value)) throw new TypeError(`the header ${name} must be printable ASCII`);
      this.#headers.set(name, value);
    }
    this.#headers.set("content-type", "application/json");
    if (token) this.#headers.set("authorization", `Bearer ${token}`);
    this.#connection = checkedConnection({ tls, proxy, fetch: send });
    this.#fetch = send ?? fetchFor(this.#base, this.#connection);
    this.retryFor = retryFor;
    this.#timeout = timeout;
  }

  /** How another thread reaches the server as this client does. It is undefined if only code of this thread knows the way. */
  route(): Route | undefined {
    return routeFor(this.#base, Object.fromEntries(this.#headers), this.#connection);
  }

  /** It throws for a query that cannot be sent, which is no failure of the server and must not be repeated. */
  url(path: string, query: object = {}): URL {
    const url = new URL(path, this.#base);
    for (const [name, value] of Object.entries(toWire(query))) url.searchParams.set(name, String(value));
    return url;
  }

  /** Returns the answer, whatever its status. */
  send(url: URL, { body, signal }: Pick<Request, "body" | "signal">): Promise<Response> {
    const method = body === undefined ? "GET" : "POST";
    return this.#fetch.call(undefined, url, { method, headers: this.#headers, body, signal, redirect: "manual" });
  }

  /** Returns a successful answer with its body unread. */
  async open(url: URL, request: Pick<Request, "body" | "signal">): Promise<Response> {
    const response = await this.send(url, request);
    if (!response.ok) throw await refusal(response);
    return response;
  }

  /** Names a failure of `open`, or of reading its body. */
  failure(error: unknown): ApiError | UnreachableError {
    if (error instanceof ApiError) return error;
    const detail = messageOf(isError(error) ? (error.cause ?? error) : error);
    return new UnreachableError(`no answer from ${this.#base.origin}: ${detail}`, { cause: error });
  }

  /** Makes one request. */
  async once<T>(path: string, { signal, timeout = this.#timeout, query, body }: Request): Promise<T> {
    signal?.throwIfAborted();
    const url = this.url(path, query);
    // AbortSignal.any would leave a reference in a long-lived signal for each request.
    const limit = new AbortController();
    const abort = () => limit.abort(new Error(`timed out after ${Math.round(timeout)} ms`));
    const timer = setTimeout(abort, timeout);
    const stopListening = onAbort(signal, abort);
    try {
      const response = await this.open(url, { body, signal: limit.signal });
      return decode(await response.text()) as T;
    } catch (error) {
      signal?.throwIfAborted();
      throw this.failure(error);
    } finally {
      clearTimeout(timer);
      stopListening();
    }
  }

  async retrying<T>(attempt: () => Promise<T>, signal?: AbortSignal, again = isTransient): Promise<T> {
    const deadline = now() + this.retryFor;
    for (let failures = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        const wait = backoff(failures, error);
        if (!again(error) || refusedByTls(error) || now() + wait > deadline) throw error;
        await pause(wait, signal);
        signal?.throwIfAborted();
      }
    }
  }

  read<T>(path: string, request: Request): Promise<T> {
    return this.retrying(() => this.once<T>(path, request), request.signal);
  }

  /** Sends a command, as its fields or as a ready body. Unless it is repeatable, it is sent again only if no connection was made. */
  async command<T>(
    path: string,
    { signal, ...fields }: CallOptions & Identity & Record<string, unknown>,
    { repeatable = false, items, body = encode(fields) }: { repeatable?: boolean; items?: Identity[]; body?: string } = {},
  ): Promise<T> {
    signal?.throwIfAborted();
    const doubts: unknown[] = [];
    const isSlow = Boolean(fields.wait) || path === "v1/import";
    const timeout = Math.min(this.#timeout + (isSlow ? longestWait : 0), 2 ** 31 - 1);
    const attempt = () =>
      this.once<T>(path, { body, signal, timeout }).catch((error: unknown) => {
        if (mayHaveLanded(error)) doubts[0] = error;
        throw error;
      });
    try {
      return await this.retrying(attempt, signal, repeatable ? isTransient : neverConnected);
    } catch (error) {
      // A refusal of a repeat says nothing about an earlier sending.
      throw doubts.length > 0 ? new UnknownOutcomeError({ ...fields, items }, error) : error;
    }
  }
}
