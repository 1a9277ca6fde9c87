import { get, post } from './api.js';
import { h, show } from './dom.js';
import { number, words } from './format.js';
import { answerFor } from './notice.js';

export const maxActions = 20_000;
// A browser has six connections to a server, and the page needs two to stay live.
const maxRequests = 4;
const maxErrorsInARow = 10;

// matching reads the actions that a filter finds now. A command then goes to each by its id, so it reaches none that matches later.
export async function matching(filter, wanted) {
  const found = new Map();
  let cursor;
  do {
    const page = await get('v1/actions', { ...filter, cursor, limit: 1000 });
    if (page.catching_up) throw new Error('The server is still reading the log, so it cannot count yet. Try again in a moment.');
    for (const action of page.actions) found.set(identity(action), action);
    cursor = page.next_cursor;
  } while (cursor && wanted() && found.size < maxActions);
  return { actions: [...found.values()].slice(0, maxActions), more: Boolean(cursor) || found.size > maxActions };
}

export const identity = ({ kind, key, id }) => JSON.stringify([kind, key, id]);
export const counted = (n) => `${number(n)} ${n === 1 ? 'action' : 'actions'}`;

const phrases = {
  stopping: 'stopped', compensating: 'being undone', not_found: 'no longer in a state for that', superseded: 'left out as superseded',
};
const done = new Set(['retried', 'cancelled', 'stopping', 'compensating', 'superseded']);

// runAll sends a command for each action, shows its progress on every page, and announces the outcomes.
export async function runAll({ title, command, body, tooLate }, actions) {
  const answer = answerFor(title);
  const outcomes = new Map();
  const errors = [];
  let sent = 0;
  let errorsInARow = 0;
  let stopped = false;

  const line = h('p', { class: 'notice calm running' });
  const draw = () => show(line,
    h('progress', { max: actions.length, value: sent, 'aria-hidden': 'true' }),
    h('span', {}, `${title}: ${number(sent)} of ${number(actions.length)}. Keep this tab open.`),
    h('button', { 'data-command': 'stop', 'aria-disabled': stopped && 'true', onclick() { stopped = true; draw(); } }, stopped ? 'Stopping' : 'Stop'));

  async function send(action) {
    const { kind, key, id } = action;
    try {
      const { outcome } = await post(`v1/${command}`, { kind, key, id, ...body(action) });
      outcomes.set(outcome, (outcomes.get(outcome) ?? 0) + 1);
      errorsInARow = 0;
    } catch (error) {
      errors.push(`${key}: ${error.message}`);
      stopped ||= ++errorsInARow >= maxErrorsInARow;
    }
    sent++;
    draw();
  }

  // The actions of a key go one by one, in the order of their fire times, so that an older one never overtakes a newer.
  const keys = Map.groupBy(actions.toSorted((a, b) => Date.parse(a.due_at) - Date.parse(b.due_at)), ({ kind, key }) => JSON.stringify([kind, key])).values();
  async function work() {
    for (const ofKey of keys) {
      for (const action of ofKey) {
        if (stopped) return;
        await send(action);
      }
    }
  }

  const warnOfLeaving = (event) => event.preventDefault();
  window.addEventListener('beforeunload', warnOfLeaving);
  draw();
  document.getElementById('progress').append(line);
  await Promise.all(Array.from({ length: maxRequests }, work));
  line.remove();
  window.removeEventListener('beforeunload', warnOfLeaving);

  const unsent = actions.length - sent;
  const tally = [
    ...[...outcomes].sort(([a], [b]) => a.localeCompare(b)).map(([outcome, count]) => [count, phrases[outcome] ?? words(outcome)]),
    [errors.length, 'with an error'], [unsent, 'not sent'],
  ].filter(([count]) => count).map(([count, phrase]) => `${number(count)} ${phrase}`);
  const whole = !unsent && [...outcomes.keys()].every((outcome) => done.has(outcome));
  answer(errors.length ? 'bad' : whole ? 'good' : 'warn', [
    `${unsent ? 'Stopped' : 'Done'}: ${tally.join(', ')}.`,
    outcomes.has('too_late') && tooLate,
    errors.length && `The first error was for ${errors[0]}`,
  ].filter(Boolean).join(' '));
}
