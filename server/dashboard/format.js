import { query } from './api.js';
import { h } from './dom.js';
import { span, timeText } from './time.js';

export { parseTime, pickerValue, seconds, span, timeText, zoneName } from './time.js';

// Each state's tone, in the order of an action's life.
export const states = {
  waiting: 'calm', started: 'busy', retrying: 'warn', compensating: 'warn',
  failed: 'bad', compensation_failed: 'bad',
  completed: 'good', cancelled: 'plain', missed: 'warn', aborted: 'plain', compensated: 'plain',
};

export const seriesStates = { active: 'calm', paused: 'warn', ended: 'plain' };

export const words = (name) => name.replaceAll('_', ' ');
export const number = (n) => n.toLocaleString('en');
export const compact = (n) => n.toLocaleString('en', { notation: 'compact' });
const decimal = (n) => n.toLocaleString('en', { maximumFractionDigits: n < 10 ? 2 : 0 });
export const rate = (n) => (n > 0 && n < 0.01 ? `${decimal(n * 3600)}/h` : `${decimal(n)}/s`);
export const link = (page, parameters = {}) => `#${page}?${query(parameters)}`;
export const badge = (state) => h('span', { class: `badge ${states[state] ?? seriesStates[state]}` }, words(state));
export const userText = (text) => h('bdi', { class: 'user' }, text);

export const instant = (time) => h('time', { datetime: time, title: time }, timeText(time));

// moment is a time in the chosen zone, and how far it is from the server's clock.
export function moment(time, now) {
  const ahead = (Date.parse(time) - Date.parse(now)) / 1000;
  const distance = Math.abs(ahead) < 1 ? 'now' : ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
  return [instant(time), ' ', h('span', { class: 'soft distance' }, distance)];
}

export const counted = (n) => `${number(n)} ${n === 1 ? 'action' : 'actions'}`;
export const occurrences = (n) => `${number(n)} ${n === 1 ? 'occurrence' : 'occurrences'}`;

// rule is short enough for a list, so of a calendar's lines it has only the RRULE.
export function rule({ cron, every, rrule }) {
  if (every) return `every ${every}`;
  const text = cron ?? /^RRULE:(.*)$/im.exec(rrule)?.[1];
  return text ? h('span', { class: 'mono' }, userText(text)) : 'a list of dates';
}

export function payloadBox({ payload, encrypted }) {
  if (encrypted) return h('p', { class: 'payload encrypted soft' }, h('span', { class: 'badge plain' }, 'encrypted'), ' This server has no key for the payload.');
  return payload && h('pre', { class: 'payload', tabindex: 0, role: 'group', 'aria-label': 'Payload' }, payload);
}

export function outputBox({ output, output_encrypted: encrypted }) {
  if (!output && !encrypted) return null;
  return h('div', { class: 'output' },
    h('div', { class: 'soft' }, 'Output'),
    encrypted
      ? h('p', { class: 'soft' }, h('span', { class: 'badge plain' }, 'encrypted'), ' This server has no key for the output.')
      : h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Output' }, output));
}

export const table = (columns, rows) => h('div', { class: 'card flush' }, h('table', {},
  h('thead', {}, h('tr', {}, columns.map((name) => h('th', { scope: 'col' }, name)))),
  h('tbody', {}, rows)));

export const fact = (name, value, tone) => h('div', { 'data-key': name }, h('dt', {}, name), h('dd', { class: tone }, value));
export const empty = (title, ...advice) => h('section', { class: 'card empty', 'data-key': 'empty' }, h('h2', {}, title), advice);
export const catchingUp = () => empty('Catching up', h('p', {}, 'The server is still reading the log. This page fills in by itself.'));
