import { v4 as uuidv4 } from "uuid";
import { applyEdit, type Edit } from "./edit.js";
import { UnlessError } from "./errors.js";
import { UnreadablePayload } from "./payloads.js";
import { now, pause } from "./timers.js";
import type { Transport } from "./transport.js";
import type { Action, Options, Result, Timeline } from "./types.js";

export type UpdateOptions = Omit<Options<"UpdateRequest">, "base" | "requestId">;

type Target = UpdateOptions & { kind: string; key: string };

/** A version that no action has. */
const noVersion = Number.MAX_SAFE_INTEGER;
/** Each conflict is another's success, so this many callers all get through, however slow they are. */
const leastTries = 25;
const longestPause = 200;

/** A version that is missing by mistake must not pass for no condition, which would overwrite another's change. */
export function refuseMissingVersion(options: { ifVersion?: number | null | undefined }): void {
  if ("ifVersion" in options && (options.ifVersion === undefined || options.ifVersion === null)) {
    throw new TypeError("ifVersion has no value: give an action's version, or leave the option out");
  }
}

/** Sends an update. With a condition and an id of its own, it is safe to send again when its answer is lost. */
export function sendUpdate(transport: Transport, fields: Target & { payload: unknown; base?: unknown }): Promise<Result> {
  const repeatable = typeof fields.ifVersion === "number";
  return transport.command("v1/update", { ...fields, requestId: repeatable ? uuidv4() : undefined }, { repeatable });
}

/** Reads, edits and updates, until no other write comes between. */
export async function updateWith<P>(transport: Transport, target: Target, edit: Edit<P>): Promise<Result> {
  const { ifVersion, signal } = target;
  const deadline = now() + transport.retryFor;
  for (let tries = 1; ; tries++) {
    const result = await sendUpdate(transport, { ...target, ...(await readAndEdit(transport, target, edit)) });
    if (result.outcome !== "conflict") return result;
    // If the action has the caller's version after all, the read was behind.
    if (typeof ifVersion === "number" && result.action?.version !== ifVersion) return result;
    if (tries >= leastTries && now() > deadline) throw new UnlessError("nothing was updated, as other writes kept changing the action");
    await pause(Math.random() * Math.min(10 * 2 ** tries, longestPause), signal);
  }
}

async function readAndEdit<P>(transport: Transport, { kind, key, id, tenant, ifVersion, signal }: Target, edit: Edit<P>) {
  // The server says why a condition that can be no version is refused.
  const given: unknown = ifVersion ?? 1;
  if (!Number.isSafeInteger(given) || Number(given) < 1) return { payload: null };

  const { actions } = await transport.read<Timeline>("v1/timeline", { query: { kind, key, events: false }, signal });
  const isMeant = (action: Action) => (!id || action.id === id) && (!tenant || !action.tenant || action.tenant === tenant);
  const waiting = actions.find((action) => action.state === "waiting" && isMeant(action));
  // With nothing to edit, an update that cannot succeed gets the server's final answer.
  if (!waiting || waiting.version !== (ifVersion ?? waiting.version)) return { payload: null, ifVersion: noVersion };
  // The function is not given a list in place of its type. The server says why a digest takes no update.
  if (waiting.items) return { payload: null, ifVersion: waiting.version };
  if (waiting.encrypted) throw new UnlessError("nothing was updated, as the server has no key to decrypt the payload");
  if (waiting.payload instanceof UnreadablePayload) throw waiting.payload;
  return { ...(await applyEdit(waiting.payload ?? null, edit)), ifVersion: waiting.version };
}
