// Times and durations as whole microseconds, which a Date cannot hold.

const rfc3339 = /^(\d{4}-\d\d-\d\d)T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$/;
const durationPart = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h|d|w)/g;
const unitMicros: Record<string, number> = { ns: 1e-3, us: 1, µs: 1, μs: 1, ms: 1e3, s: 1e6, m: 6e7, h: 36e8, d: 864e8, w: 6048e8 };

export function toMicros(time: string): bigint {
  const fraction = /\.(\d+)/.exec(time)?.[1] ?? "";
  return BigInt(Date.parse(time.replace(/\.\d+/, ""))) * 1000n + BigInt(fraction.padEnd(6, "0").slice(0, 6));
}

export function fromMicros(micros: bigint): string {
  return new Date(Number(micros / 1000n)).toISOString().replace("Z", `${String(micros % 1000n).padStart(3, "0")}Z`);
}

export function isTime(value: unknown): value is string {
  const day = typeof value === "string" ? rfc3339.exec(value)?.[1] : undefined;
  if (day === undefined || Number.isNaN(Date.parse(day))) return false;
  // A Date takes 30 February for a day in March.
  return new Date(day).toISOString().startsWith(day);
}

/** Returns undefined for what is no duration. */
export function durationMicros(value: unknown): number | undefined {
  if (typeof value !== "string") return undefined;
  const parts = value.replace(/^[-+]/, "");
  if (parts === "0") return 0;
  if (parts === "" || parts.replace(durationPart, "") !== "") return undefined;
  let micros = 0;
  for (const [, count, unit = ""] of parts.matchAll(durationPart)) micros += Number(count) * (unitMicros[unit] ?? 0);
  return Math.round(value.startsWith("-") ? -micros : micros);
}

export function later(a: bigint, b: bigint): bigint {
  return a > b ? a : b;
}

export function earlier(a: bigint, b: bigint): bigint {
  return a < b ? a : b;
}
