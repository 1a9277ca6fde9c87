// Times as text, both ways. parseTime takes every form that the page prints.

const zoneSetting = 'unless.zone';
export const readersZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

// A browser that blocks storage throws. The choice then lasts as long as the page.
let local = false;
try {
  local = localStorage.getItem(zoneSetting) === 'local';
} catch {}

export const showsLocal = () => local;
export const zoneName = () => (local ? readersZone : 'UTC');

export function setLocal(chosen) {
  local = chosen;
  try {
    localStorage.setItem(zoneSetting, local ? 'local' : 'utc');
  } catch {}
}

const units = { w: 604800, d: 86400, h: 3600, m: 60, s: 1, ms: 1e-3, µs: 1e-6, us: 1e-6, ns: 1e-9 };

export function seconds(duration) {
  return [...duration.matchAll(/([\d.]+)\s*([a-zµ]+)/g)].reduce((sum, [, n, unit]) => sum + n * units[unit], 0);
}

// span keeps the two largest units.
export function span(total) {
  if (total > 0 && total < 1) return '<1s';
  total = Math.round(total);
  for (const [large, small] of [['d', 'h'], ['h', 'm'], ['m', 's']]) {
    if (total < units[large]) continue;
    const rest = Math.floor((total % units[large]) / units[small]);
    return `${Math.floor(total / units[large])}${large}${rest ? ` ${rest}${small}` : ''}`;
  }
  return `${total}s`;
}

const minutesEast = (time) => (local ? -Math.round(new Date(time).getTimezoneOffset()) : 0);

// pickerValue is a time on the clock of the chosen zone, as a datetime-local field holds it.
export const pickerValue = (time) => new Date(Date.parse(time) + minutesEast(time) * 60_000).toISOString().slice(0, -5);

// timeText adds the offset to a local time, since an hour repeats when the clocks go back.
export function timeText(time) {
  const clock = pickerValue(time).replace('T', ' ');
  if (!local) return clock;
  const east = minutesEast(time);
  return `${clock} ${east < 0 ? '-' : '+'}${new Date(Math.abs(east) * 60_000).toISOString().slice(11, 16)}`;
}

// instantsOf returns the instants at which the chosen zone's clocks show a picker's value.
// There are two in an hour that repeats, and none in one that is skipped.
function instantsOf(clock) {
  const asUTC = Date.parse(`${clock}Z`);
  const offsets = new Set([-1, 1].map((days) => minutesEast(asUTC + days * units.d * 1000)));
  return [...offsets]
    .map((east) => new Date(asUTC - east * 60_000).toISOString())
    .filter((time) => pickerValue(time).startsWith(clock));
}

// pickedText is the text for a picker's value. In an hour that repeats, it keeps the offset of the time before.
export function pickedText(value, before) {
  const clock = value.slice(0, '2030-01-01T12:00:00'.length);
  const instants = /^\d{4}-/.test(clock) ? instantsOf(clock) : [];
  const time = instants.find((each) => minutesEast(each) === minutesEast(before)) ?? instants[0];
  return time ? timeText(time) : value.replace('T', ' ');
}

const duration = String.raw`(?:\d+(?:\.\d+)? ?(?:ms|µs|us|ns|[wdhms]) ?)+`;
const relative = new RegExp(`^(?:in )?(${duration})(ago)?$`);
const absolute = new RegExp(String.raw`^(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d)(:\d\d)?(\.\d{1,9})? ?(z|utc|[+-]\d\d:\d\d)?(?: (?:now|in ${duration}|${duration}ago))?$`);

// parseDelay returns a length of time as the API takes it, or throws a sentence.
export function parseDelay(text) {
  const typed = text.toLowerCase().replace(/\s+/g, ' ').trim();
  if (!new RegExp(`^${duration}$`).test(typed)) {
    throw new Error(`"${text.trim()}" is not a length of time. Give one such as 15m or 2h 30m.`);
  }
  return typed.replaceAll(' ', '');
}

// parseTime returns the instant in RFC 3339, or throws a sentence. A delay counts from now, and a time with no offset is in the chosen zone.
export function parseTime(text, now) {
  const typed = text.trim().toLowerCase().replace(/\s+/g, ' ');
  if (typed === 'now') return now;
  const [, delay, ago] = relative.exec(typed) ?? [];
  if (delay) return iso(new Date(Date.parse(now) + (ago ? -1000 : 1000) * seconds(delay)), text);

  const [, day, minute, second = ':00', fraction = '', zone] = absolute.exec(typed) ?? [];
  if (!day) throw new Error(`"${text.trim()}" is not a time. Give a delay such as 2h 30m, or a time such as ${timeText(now)}.`);
  const clock = `${day}T${minute}${second}`;
  const offset = zone?.replace(/z|utc/, 'Z') ?? (local ? '' : 'Z');
  const time = iso(new Date(clock + offset), text);
  // Date moves 30 February, or an hour that the clocks skip, to a later time without a word.
  if (!iso(new Date(`${clock}Z`), text).startsWith(clock)) throw new Error(`There is no such time as "${text.trim()}".`);
  if (!zone && pickerValue(time) !== clock) throw new Error(`The clocks of ${zoneName()} skip "${text.trim()}".`);
  const readings = zone ? [] : instantsOf(clock).map(timeText);
  if (readings.length > 1) throw new Error(`The clocks of ${zoneName()} show "${text.trim()}" twice. Give ${readings.join(' or ')}.`);
  return `${time.slice(0, 19)}${fraction}Z`;
}

function iso(date, text) {
  if (!(date.getUTCFullYear() >= 0 && date.getUTCFullYear() <= 9999)) throw new Error(`There is no such time as "${text.trim()}".`);
  return date.toISOString();
}
