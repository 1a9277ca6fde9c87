// Commands that the server carries out on many actions.
import { neverConnected } from "./connecting.js";
import { UnknownOutcomeError, UnreachableError } from "./errors.js";
import { decode, encode, toWire } from "./json.js";
import { downloadLines } from "./lines.js";
import { mayHaveLanded, type Request, type Transport } from "./transport.js";
import type { Answer, CallOptions, Fields, Wire } from "./types.js";

export type BulkReport = Answer<Wire["BulkReport"]>;
export type BulkFilter = Fields<NonNullable<Wire["BulkRequest"]["filter"]>>;

type Target = { filter: BulkFilter; actions?: never } | { actions: readonly Wire["ActionRef"][]; filter?: never };

export type BulkOptions = Target &
  Fields<Wire["BulkRequest"], "command" | "filter" | "actions" | "each"> &
  CallOptions & {
    /** Gets the counts so far, and the id for `stopBulk`. If it throws, the call ends and the command goes on. */
    onProgress?: ((report: BulkReport) => void) | undefined;
  };

export async function runBulk(transport: Transport, command: string, options: BulkOptions): Promise<BulkReport> {
  const { signal, onProgress, filter, actions, ...fields } = options;
  const body = encode({
    ...fields,
    command,
    filter: filter && filterToWire(filter),
    actions: actions?.map(({ kind, key, id }) => ({ kind, key, id })),
  });
  const attempt = async () => {
    for await (const report of reports(transport, { body, signal }, Boolean(fields.dryRun))) {
      if (report.type === "end") return report;
      onProgress?.(report);
    }
    const cut = new UnreachableError("the answer's last line is missing");
    throw fields.dryRun ? cut : new UnknownOutcomeError({}, cut);
  };
  return transport.retrying(attempt, signal, fields.dryRun ? undefined : neverConnected);
}

async function* reports(transport: Transport, request: Request, dryRun: boolean): AsyncGenerator<BulkReport, void> {
  request.signal?.throwIfAborted();
  try {
    for await (const line of downloadLines(transport, "v1/bulk", request)) yield decode(line) as BulkReport;
  } catch (error) {
    throw !dryRun && mayHaveLanded(error) ? new UnknownOutcomeError({}, error) : error;
  }
}

/** A condition that was left out for being undefined would make the command reach more. */
function filterToWire(filter: BulkFilter): object {
  const [name] = Object.entries<unknown>(filter).find(([, value]) => value === undefined) ?? [];
  if (name) throw new TypeError(`filter.${name} is undefined: give it a value, or leave it out`);
  return toWire(filter);
}
