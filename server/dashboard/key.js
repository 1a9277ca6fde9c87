import { getTimeline } from './api.js';
import { commandsFor } from './commands.js';
import { h } from './dom.js';
import { badge, empty, fact, instant, link, moment, number, userText, words } from './format.js';

const maxEvents = 500;

export const keyPage = {
  title: ({ key }) => key ?? 'Key',
  load: ({ kind, key }) => getTimeline(kind, key),
  render({ kind }, stats, { actions, events }) {
    const about = h('p', { class: 'about soft' }, 'A key of the kind ', h('a', { href: link('/actions', { kind }) }, kind), '. Times are in UTC. ',
      stats.kinds.some((figures) => figures.kind === kind && figures.paused) && h('span', { class: 'badge warn' }, 'kind is paused'));
    if (!events.length && !actions.length) {
      return [about, empty('Nothing is on record for this key', h('p', {}, 'It was never scheduled, or its retention has ended.'))];
    }
    const names = new Map(actions.map((action, i) => [action.id, `Action ${i + 1}`]));
    return [about, h('div', { class: 'columns' },
      h('div', {}, actions.length
        ? actions.map((action) => actionCard(action, names.get(action.id), stats.now)).reverse()
        : empty('No action is remembered')),
      history(events, names))];
  },
};

function actionCard(action, name, now) {
  return h('section', { class: 'card action', 'data-key': action.id, 'aria-label': name },
    h('div', { class: 'card-head' },
      h('h2', {}, name),
      badge(action.state),
      h('div', { class: 'buttons' }, commandsFor(action, now).map(({ command, label, run }) =>
        h('button', { 'data-key': command, 'data-command': command, onclick: run }, label)))),
    h('dl', { class: 'facts' },
      fact('Fire time', moment(action.due_at, now)),
      action.next_at && fact('Next attempt', moment(action.next_at, now)),
      fact('Issued', moment(action.issued_at, now)),
      action.attempt > 0 && fact('Attempt', action.attempt),
      action.snoozed_since && fact('Snoozed since', moment(action.snoozed_since, now)),
      action.snooze_cause && fact('Snooze cause', userText(action.snooze_cause)),
      action.last_error && fact('Last error', userText(action.last_error), 'error'),
      fact('Id', userText(action.id), 'mono'),
      fact('Business key', userText(action.business_key), 'mono')),
    action.payload && h('pre', { class: 'payload', tabindex: 0, role: 'group', 'aria-label': 'Payload' }, action.payload));
}

function history(events, names) {
  const first = Math.max(0, events.length - maxEvents);
  return h('section', { class: 'card' },
    h('h2', {}, 'Timeline'),
    first > 0 && h('p', { class: 'soft' }, `${number(first)} older events are left out. The command "unless show" prints them all.`),
    h('ol', { class: 'timeline' }, events.slice(first).map((event) =>
      h('li', { class: toneOf(event) },
        h('div', { class: 'event-head' }, h('b', {}, event.type), h('span', { class: 'soft' }, instant(event.at))),
        h('div', { class: 'soft' }, detailsOf(event, names).flatMap((detail, i) => (i ? [' · ', detail] : [detail]))),
        event.error && h('div', { class: event.reason === 'snooze' ? 'soft' : 'error' }, userText(event.error))))));
}

function toneOf({ type }) {
  if (type.endsWith('Failed')) return 'bad';
  if (type.endsWith('Completed')) return 'good';
  if (type.endsWith('Deferred') || type === 'TaskMissed') return 'warn';
  return /Cancel|Abort|Erase/.test(type) ? 'plain' : 'calm';
}

function detailsOf(event, names) {
  return [
    event.action_id && (names.get(event.action_id) ?? userText(event.action_id)),
    event.due_at && ['for ', instant(event.due_at)],
    event.mode && `mode ${event.mode}`,
    event.attempt && `attempt ${event.attempt}`,
    event.outcome && `answer: ${words(event.outcome)}`,
    event.force && 'forced',
    event.seal && 'sealed',
    event.reason && ['reason: ', userText(event.reason)],
    event.next_at && ['next at ', instant(event.next_at)],
  ].filter(Boolean);
}
