import { createHash } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { messageOf, WebhookError } from "./errors.js";
import { parseJson } from "./json.js";

export interface WebhookRequest {
  /** As the server takes it: it may be wrapped over lines, and commas or spaces separate several. */
  secret: string;
  /** The body as it arrived, before any JSON middleware. */
  body: string | Uint8Array;
  headers: Headers | Record<string, string | string[] | undefined>;
}

/** A delivery. The signature vouches for all but `unsigned`. */
export interface WebhookJob<P> {
  kind: string;
  key: string;
  /** The fire time in the business key, from before a window or a pause moved it. */
  dueAt: string;
  /** The idempotency key, which is the same on every attempt. */
  businessKey: string;
  payload: P;
  unsigned: { id: string; attempt: number; tenant: string | undefined; step?: number; steps?: number };
}

function verifiersOf(list: string): Webhook[] {
  if (typeof list !== "string") throw new TypeError("secret must be a string");
  // Tools for base64 wrap one long secret over several lines.
  const secrets = list.replace(/\s*[\r\n]\s*/g, "").match(/[^\s,]+/g) ?? [""];
  return secrets.map((secret) => new Webhook(secret));
}

function checkSignature(verifiers: Webhook[], body: string, headers: Record<string, string>): void {
  let refusal: unknown;
  for (const verifier of verifiers) {
    try {
      verifier.verify(body, headers);
      return;
    } catch (error) {
      refusal = error;
    }
  }
  throw refusal;
}

export function verifyWebhook<P>(expected: string, request: WebhookRequest): WebhookJob<P> {
  // A bad secret or a parsed body is the receiver's own mistake, so neither becomes a WebhookError.
  const verifiers = verifiersOf(request.secret);
  const body = typeof request.body === "string" ? request.body : new TextDecoder().decode(request.body);
  const entries = Symbol.iterator in request.headers ? [...request.headers] : Object.entries(request.headers);
  const headers = Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), String(value ?? "")]));
  const header = (name: string) => decodeURIComponent(headers[name] ?? "");
  try {
    checkSignature(verifiers, body, headers);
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
      ...(header("unless-step") && { step: Number(header("unless-step")), steps: Number(header("unless-steps")) }),
    };
    return { kind, key, dueAt, businessKey, payload: parseJson(body || "null") as P, unsigned };
  } catch (error) {
    throw new WebhookError(`the webhook is refused: ${messageOf(error)}`, { cause: error });
  }
}
