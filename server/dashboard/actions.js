import { get } from './api.js';
import { matchButtons } from './bulk.js';
import { h } from './dom.js';
import { dueFilter, dueNote } from './due.js';
import { errorGroups, troubled } from './errors.js';
import { badge, catchingUp, empty, link, states, table, userText, zoneName } from './format.js';
import { may } from './grant.js';
import { labelCommands, labelLinks } from './labels.js';
import { pager } from './pager.js';
import { searchTrimmed, trimNote } from './search.js';
import { identity, selectionOf } from './selection.js';
import { currentError, fireTime, nextAttempt, supersededBadge } from './standing.js';
import { timingBadges, windowText } from './timing.js';
import { unmadeSeries } from './unmade.js';
import { whyInRow } from './why.js';

const statesOf = (filter) => filter.state?.split(',') ?? (filter.error ? troubled : Object.keys(states));

export const actions = {
  title: () => 'Actions',
  takes: ['key_prefix', 'kind', 'state', 'tag', 'tenant', 'error', 'due_from', 'due_to', 'tz', 'cursor', 'trail'],
  load: ({ key_prefix, kind, state, tag, tenant, error, cursor, ...due }) => searchTrimmed(
    { key_prefix, kind, state: state || undefined, tag, tenant, error, ...dueFilter(due) },
    (filter) => search(filter, cursor),
    (found) => !found.actions.length && !found.keys.length && !found.series && !found.next_cursor && !cursor),
  render: draw,
};

// The list is of use even if the errors or the exact key cannot be had.
async function search(filter, cursor) {
  const state = statesOf(filter).filter((each) => troubled.includes(each)).join(',');
  const [page, errors, exact] = await Promise.all([
    get('v1/actions', { ...filter, cursor, limit: 50 }),
    state ? get('v1/errors', { ...filter, error: '', state }).catch(({ message }) => ({ problem: message })) : { groups: [], others: 0 },
    filter.key_prefix && !cursor ? get('v1/keys', { key: filter.key_prefix, kind: filter.kind }).catch(({ message }) => ({ problem: message })) : {},
  ]);
  return { ...page, errors, keys: exact.keys ?? [], keysProblem: exact.problem };
}

function draw(parameters, stats, page) {
  const { filter } = page;
  if (!page.actions.length && page.catching_up) return catchingUp();
  const selection = selectionOf(filter, page.actions);
  const unlisted = page.keys.filter(({ kind, key }) => !page.actions.some((action) => action.kind === kind && action.key === key));
  return [
    trimNote(page.trimmed),
    dueNote(filter),
    page.keysProblem && h('p', { class: 'notice warn', 'data-key': 'keys' }, `A key with no actions cannot be looked for. ${page.keysProblem}`),
    unlisted.length > 0 && otherKeys(unlisted),
    unmadeSeries(page),
    labelCommands(filter),
    errorGroups(filter, page.errors),
    may('schedule') && (page.actions.length > 0 || selection.bar) && toolbar(filter, page, selection),
    page.actions.length > 0 && [
      table(['Key', 'Kind', 'State', `Fire time (${zoneName()})`, 'Attempt'], page.actions.map((action) => row(action, stats.now, selection))),
    ],
    !page.actions.length && !unlisted.length && !page.series && empty('No action matches',
      h('p', {}, 'A search matches the beginning of a key, letter case included. Settled actions go when their retention ends.'),
      h('a', { href: link('/actions') }, 'Show all actions')),
    pager('/actions', { ...parameters, ...filter }, page.next_cursor),
  ];
}

const otherKeys = (keys) => h('section', { class: 'card other-keys', 'data-key': 'other keys' },
  h('h2', {}, 'On record under exactly this key'),
  h('p', { class: 'soft' }, 'No action of these is listed here. A key may have only a cancel or a skip.'),
  h('ul', {}, keys.map(({ kind, key }) => h('li', {}, h('a', { href: link('/key', { kind, key }) }, userText(key)), ` in the kind ${kind}`))));

// The selection's buttons never take the place of those for all that match, so that no button changes its meaning.
function toolbar(filter, page, selection) {
  const listed = page.actions.length > 0;
  const buttons = listed ? matchButtons(filter, statesOf(filter)) : [];
  return h('div', { class: 'toolbar', 'data-key': 'toolbar' },
    listed && h('label', { class: 'check' }, selection.checkbox(page.actions, { name: 'page' }), 'Select this page'),
    selection.bar,
    buttons.length > 0 && h('div', { class: 'buttons matching', 'data-key': 'all' },
      h('span', { class: 'soft' }, 'All that match'), buttons));
}

function row(action, now, selection) {
  const { kind, key } = action;
  return h('tr', { 'data-key': identity(action) },
    h('td', { class: 'key selectable' },
      may('schedule') && selection.checkbox([action], { 'aria-label': `Select ${key}` }),
      h('a', { href: link('/key', { kind, key }) }, userText(key)),
      labelLinks(action, '/actions'),
      action.series_id && h('div', { class: 'soft brief' }, 'An occurrence of a series'),
      action.window && h('div', { class: 'soft brief' }, 'Only ', windowText(action)),
      whyInRow(action),
      action.snooze_cause && h('div', { class: 'soft whole' }, 'Snoozed: ', userText(action.snooze_cause)),
      currentError(action) && h('div', { class: 'error whole' }, userText(action.last_error))),
    h('td', { class: 'kind' }, kind),
    h('td', { class: 'state' }, badge(action.state), supersededBadge(action), timingBadges(action, now)),
    h('td', { class: 'due' }, fireTime(action, now), nextAttempt(action, now)),
    h('td', { class: 'attempt' }, action.attempt || '–'));
}
