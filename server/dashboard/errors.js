import { matchButtons } from './bulk.js';
import { h, redraw } from './dom.js';
import { counted, link, number, states, userText, words } from './format.js';

const fewGroups = 5;

let showsAll = false;

function showAll() {
  showsAll = true;
  redraw();
}

export const troubled = ['failed', 'compensation_failed', 'retrying'];

// errorGroups shows the largest groups of failed and retrying actions, or only the one that the filter names.
export function errorGroups(filter, { groups, others, problem }) {
  if (problem) return h('p', { class: 'notice warn', 'data-key': 'errors' }, `The errors cannot be grouped. ${problem}`);
  if (!groups.length && !filter.error) return null;
  const shown = filter.error ? groups.filter(({ id }) => id === filter.error) : groups.slice(0, showsAll ? undefined : fewGroups);
  const hidden = !filter.error && shown.length < groups.length;
  return h('section', { class: 'card errors', 'data-key': 'errors' },
    h('div', { class: 'card-head' },
      h('h2', {}, filter.error ? 'Only this error' : 'By error'),
      filter.error && h('a', { href: link('/actions', { ...filter, error: '' }) }, 'Show all errors')),
    h('ul', {}, shown.map((group) => groupRow(filter, group))),
    hidden && h('p', {}, h('button', { 'data-command': 'all-errors', onclick: showAll }, `Show all ${number(groups.length)} errors`)),
    !filter.error && !hidden && others > 0 && h('p', { class: 'soft' }, `Other errors: ${counted(others)}. Search by a kind, a tag or a key to see them.`));
}

function groupRow(filter, { id, kind, error, count, states: counts }) {
  const narrowed = { ...filter, kind, error: id };
  const present = Object.keys(counts).filter((state) => counts[state]);
  return h('li', { 'data-key': JSON.stringify([kind, id]) },
    h('div', { class: 'card-head' },
      h('a', { href: link('/actions', narrowed) }, h('b', {}, counted(count)), ` of ${kind}`),
      present.map((state) => h('span', { class: `badge ${states[state]}`, 'data-key': state }, `${number(counts[state])} ${words(state)}`)),
      h('div', { class: 'buttons' }, matchButtons(narrowed, present, error))),
    h('div', { class: 'error whole' }, userText(error || 'No error is on record.')));
}
