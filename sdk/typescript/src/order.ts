import { maxLead } from "./clock.js";
import { type Row, selectsMany } from "./rows.js";
import { later, toMicros } from "./times.js";

const capacity = 16_384;

/** Names the rows that a row must follow, and those among which it counts itself. */
function namesOf(row: Row): { follows: string[]; joins: string[] } {
  const { kind = "", key = "", tag, tags = [], tenant, issued_at: given } = row.body;
  const labels = [...tags, ...(tag ? [tag] : [])].map((name) => `tag ${name}`);
  if (tenant) labels.push(`tenant ${tenant}`);
  const selected = labels.map((label) => `selected ${label}`);
  const scheduled = labels.map((label) => `scheduled ${label}`);
  const follows = [...selected];
  const joins = given ? [] : ["any"];
  if (selectsMany(row)) {
    follows.push(...scheduled);
    joins.push(...selected);
  } else {
    follows.push(`key ${kind} ${key}`);
    joins.push(`key ${kind} ${key}`, ...scheduled);
  }
  // An erase-all takes whole keys, and which ones is not known here.
  if (row.operation === "erase_all") {
    follows.push("any");
    joins.push("erased");
  }
  if (["schedule", "skip", "pause", "resume"].includes(row.operation)) follows.push("erased");
  return { follows, joins };
}

/**
 * Keeps rows in the order of their calls when a caller's own stamp is ahead of the clock. Without it, a cancel would
 * spare the schedule before it, if that was stamped by a local clock that is a little fast.
 */
export class RowOrder {
  readonly #ahead = new Map<string, bigint>();

  /** Returns the row's own stamp, or else the first from now that is after those of the rows that it must follow. */
  stamp(row: Row, now: bigint): bigint {
    const { follows, joins } = namesOf(row);
    const matters = (stamp: bigint) => stamp >= now && stamp - now <= maxLead;
    const lastOf = (names: string[]) => names.flatMap((name) => this.#ahead.get(name) ?? []).filter(matters);
    const { issued_at: given } = row.body;
    const stamp = given ? toMicros(given) : lastOf(follows).reduce((first, last) => later(first, last + 1n), now);
    for (const name of stamp > now && matters(stamp) ? joins : []) {
      const last = lastOf([name]).reduce(later, stamp);
      this.#ahead.delete(name);
      this.#ahead.set(name, last);
    }
    for (const [name, oldest] of this.#ahead) {
      if (matters(oldest) && this.#ahead.size <= capacity) break;
      this.#ahead.delete(name);
    }
    return stamp;
  }
}
