import { createHash } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { messageOf, WebhookError } from "./errors.js";
import { parseJson } from "./json.js";

export interface WebhookRequest {
  secret: string;
  /** The body as it arrived, before any JSON middleware. */
  body: string | Uint8Array;
  headers: Headers | Record<string, string | string[] | undefined>;
}

/** A delivery. The signature vouches for all but `unsigned`. */
export interface WebhookJob<P> {
  kind: string;
  key: string;
  dueAt: string;
  /** The idempotency key, which is the same on every attempt. */
  businessKey: string;
  payload: P;
  unsigned: { id: string; attempt: number; tenant: string | undefined };
}

export function verifyWebhook<P>(expected: string, request: WebhookRequest): WebhookJob<P> {
  // A bad secret or a parsed body is the receiver's own mistake, so neither becomes a WebhookError.
  const verifier = new Webhook(request.secret);
  const body = typeof request.body === "string" ? request.body : new TextDecoder().decode(request.body);
  const entries = request.headers instanceof Headers ? [...request.headers] : Object.entries(request.headers);
  const headers = Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));
  const header = (name: string) => decodeURIComponent(headers[name] ?? "");
  try {
    verifier.verify(body, headers);
    const businessKey = header("idempotency-key");
    const [, kind, key, dueAt] = /^([^:]+):(.+):(\d{4}-\d\d-\d\dT[\d:.]+Z)$/s.exec(businessKey) ?? [];
    if (!key || !dueAt || createHash("sha256").update(businessKey).digest("hex") !== headers["webhook-id"]) {
      throw new Error("its Idempotency-Key is not the one that was signed");
    }
    if (kind !== expected) throw new Error(`it is not of the kind ${expected}`);
    for (const [name, signed] of Object.entries({ "unless-kind": kind, "unless-key": key, "unless-due-at": dueAt })) {
      if (name in headers && header(name) !== signed) throw new Error(`its ${name} is not the one that was signed`);
    }
    const unsigned = {
      id: header("unless-action-id"),
      attempt: Number(header("unless-attempt")),
      tenant: header("unless-tenant") || undefined,
    };
    return { kind, key, dueAt, businessKey, payload: parseJson(body || "null") as P, unsigned };
  } catch (error) {
    throw new WebhookError(`the webhook is refused: ${messageOf(error)}`, { cause: error });
  }
}
