// Backups and exports. An export's lines stay text, so that no payload's number is rounded.
import { UnreachableError } from "./errors.js";
import { encode, toWire } from "./json.js";
import { download, downloadLines } from "./lines.js";
import type { Transport } from "./transport.js";
import type { Answer, CallOptions, Options, Time, Wire } from "./types.js";

export type BackupOptions = Options<"BackupRequest">;
export type ExportOptions = CallOptions & { kind?: string | undefined };
export type ImportOutcome = Answer<Wire["ImportOutcome"]>;

export interface ImportOptions extends CallOptions {
  /** The `exported_at` of the export's first line. */
  exportedAt: Time;
  /** Also takes overdue actions from an export that is older than the retention. */
  backfill?: boolean | undefined;
}

/** The server may wait a minute for a shard's leader. */
const backupSilence = 120_000;

export async function* backupChunks(transport: Transport, { signal, ...fields }: BackupOptions): AsyncGenerator<Uint8Array, void> {
  yield* download(transport, "v1/backup", { body: encode(fields), signal }, backupSilence);
}

function readLine(line: string): { type?: unknown; detail?: unknown } | undefined {
  try {
    return Object(JSON.parse(line)) as object;
  } catch {
    return undefined;
  }
}

export async function* exportLines(transport: Transport, { signal, ...query }: ExportOptions): AsyncGenerator<string, void> {
  let last = "";
  for await (last of downloadLines(transport, "v1/export", { query, signal })) yield `${last}\n`;
  const { type, detail } = readLine(last) ?? {};
  if (type === "end") return;
  throw new UnreachableError(`the export is cut short: ${typeof detail === "string" ? detail : "its last line is missing"}`);
}

export async function importRows(transport: Transport, rows: readonly string[], options: ImportOptions): Promise<ImportOutcome[]> {
  const { signal, ...fields } = options;
  // This also drops a byte order mark.
  const items = rows.map((row) => row.trim());
  const broken = items.findIndex((item) => !readLine(item));
  if (broken >= 0) throw new TypeError(`rows[${broken}] is not a line of an export`);
  const head = JSON.stringify({ ...toWire(fields), items: [] }).slice(0, -"]}".length);
  const body = `${head}${items.join(",")}]}`;
  return (await transport.command<Answer<Wire["ImportResult"]>>("v1/import", { signal }, { repeatable: true, body })).results;
}
