import { h } from './dom.js';
import { moment, number, userText } from './format.js';

const maxAsides = 10;

export function sourcesCard(sources, now) {
  const asides = sources
    .flatMap(({ source, kind, recent }) => recent.map((aside) => ({ ...aside, source, kind })))
    .sort((a, b) => Date.parse(b.at) - Date.parse(a.at))
    .slice(0, maxAsides);
  return h('section', { class: 'card sources', 'data-key': 'the sources', 'aria-label': 'Sources' },
    h('h2', {}, 'Sources'),
    grid('Figures of the sources', ['Source', 'Kind', 'Unread', 'Retrying', 'Set aside', 'Dropped'], sources.map(sourceRow)),
    sources.filter(({ problem }) => problem).map(({ source, kind, problem }) =>
      h('p', { class: 'behind' }, `${source}, for ${kind}: `, userText(problem))),
    asides.length > 0 && [
      h('h3', {}, 'Recently set aside'),
      grid('Events that were set aside', ['When', 'Source', 'Kind', 'Event', 'Cause'], asides.map((aside) => asideRow(aside, now))),
    ]);
}

// A narrow window scrolls a table sideways, since its figures mean nothing without their headings.
export const grid = (name, columns, rows) => h('div', { class: 'scrolls', 'data-key': name, tabindex: 0, role: 'group', 'aria-label': name },
  h('table', {},
    h('thead', {}, h('tr', {}, columns.map((column) => h('th', { scope: 'col' }, column)))),
    h('tbody', {}, rows)));

function sourceRow({ source, stream, kind, unread, retrying, set_aside: setAside, dropped }) {
  return h('tr', { 'data-key': `${source} ${kind}` },
    h('td', {}, source, ' ', h('span', { class: 'soft' }, stream ? userText(stream) : 'posted')),
    h('td', {}, kind),
    h('td', {}, number(unread)),
    [retrying, setAside, dropped].map((count) => h('td', { class: count > 0 && 'behind' }, number(count))));
}

function asideRow({ at, source, kind, type, id, seq, cause }, now) {
  return h('tr', {},
    h('td', {}, moment(at, now)),
    h('td', {}, source, seq && h('span', { class: 'soft' }, ` message ${seq}`)),
    h('td', {}, kind),
    h('td', { class: 'text' }, userText(type), ' ', id && h('span', { class: 'soft' }, userText(id))),
    h('td', { class: 'text' }, userText(cause)));
}
