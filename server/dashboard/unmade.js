// The series that are due in a list's range, with occurrences that are not yet actions.
import { h } from './dom.js';
import { instant, link, userText, zoneName } from './format.js';

export const unmadeSeries = ({ series = [], more_series: more }) => (series.length > 0 || more)
  && h('section', { class: 'card other-keys unmade', 'data-key': 'unmade' },
    h('h2', {}, 'Series that are due in this range'),
    h('p', { class: 'soft' }, `Each has its first time (${zoneName()}) that is not yet an action. `,
      'A cancel by range leaves these. Open a series to skip a time, or to end it.'),
    h('ul', {}, series.map(({ kind, key, due_at: due }) => h('li', {},
      h('a', { href: link('/key', { kind, key }) }, userText(key)), ` in the kind ${kind}, at `, instant(due)))),
    more && h('p', {}, 'There may be more. Narrow the search by kind, tag, tenant or key.'));
