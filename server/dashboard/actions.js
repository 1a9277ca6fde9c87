import { get } from './api.js';
import { h } from './dom.js';
import { badge, catchingUp, empty, link, moment, pager, table, userText } from './format.js';
import { bulkCommands, labelLinks } from './labels.js';

export const actions = {
  title: () => 'Actions',
  load: ({ key_prefix, kind, state, tag, tenant, cursor }) => get('v1/actions', { key_prefix, kind, state, tag, tenant, cursor, limit: 50 }),
  render(filter, stats, page) {
    const more = pager('/actions', filter, page.next_cursor);
    if (!page.actions.length && page.catching_up) return catchingUp();
    if (!page.actions.length) {
      return [bulkCommands(filter), empty('No action matches',
        h('p', {}, 'A search matches the beginning of a key, letter case included. Settled actions go when their retention ends.'),
        h('a', { href: link('/actions') }, 'Show all actions')), more];
    }
    return [bulkCommands(filter), table(['Key', 'Kind', 'State', 'Fire time (UTC)', 'Attempt'], page.actions.map((action) => row(action, stats.now))), more];
  },
};

function row(action, now) {
  const { kind, key, id } = action;
  return h('tr', { 'data-key': JSON.stringify([kind, key, id]) },
    h('td', { class: 'key' },
      h('a', { href: link('/key', { kind, key }) }, userText(key)),
      labelLinks(action, '/actions'),
      action.series_id && h('div', { class: 'soft brief' }, 'An occurrence of a series'),
      action.snooze_cause && h('div', { class: 'soft brief' }, 'Snoozed: ', userText(action.snooze_cause)),
      action.last_error && h('div', { class: 'error brief' }, userText(action.last_error))),
    h('td', { class: 'kind' }, kind),
    h('td', { class: 'state' }, badge(action.state)),
    h('td', { class: 'due' }, moment(action.due_at, now)),
    h('td', { class: 'attempt' }, action.attempt || '–'));
}
