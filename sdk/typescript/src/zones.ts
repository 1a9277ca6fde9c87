/** An RFC 9557 time with the name of its zone, which is how Temporal.ZonedDateTime spells itself. */
const zoned = /^([^[]+)\[!?([^\]=]+)\](?:\[!?u-ca=[\w-]+\])?$/;

/** Splits a time's text into an RFC 3339 time and its IANA zone, if it names one. */
export function splitZone(text: string): { time: string; zone: string | undefined } {
  const [, time = text, zone] = zoned.exec(text) ?? [];
  return { time, zone: ianaName(zone) };
}

/** Returns the zone of a date that carries one, as those of date-fns and Luxon do. A plain Date has none. */
export function zoneOf(time: unknown): string | undefined {
  const { timeZone, zoneName } = Object(time) as { timeZone?: unknown; zoneName?: unknown };
  return ianaName(timeZone ?? zoneName);
}

/** UTC, and offsets such as "+01:00" and "UTC+1", say no more than the time itself does. */
function ianaName(zone: unknown): string | undefined {
  return typeof zone === "string" && !/^(UTC|[+-])/.test(zone) ? zone : undefined;
}
