import { post } from './api.js';
import { conditionBadge, conditionOf, labelsOf } from './attention.js';
import { histogram } from './charts.js';
import { h, redraw } from './dom.js';
import { fact, link, number, rate, seconds, span, states, userText, words } from './format.js';
import { may } from './grant.js';
import { withNext } from './next.js';
import { perform } from './notice.js';

const maxRows = 50;
// Up to this many kinds show their details without being asked.
const fewKinds = 2;

// What the reader has chosen outlasts a visit to another page.
const opened = new Map();
let filter = '';
let showsAll = false;

const choose = (change) => (event) => {
  change(event);
  redraw();
};

const namesOf = (figures) => [figures.kind.toLowerCase(), figures.status, ...labelsOf(figures)];

export function kindList(kinds, catchingUp) {
  const few = kinds.length <= fewKinds;
  const wanted = few ? '' : filter.trim().toLowerCase();
  const matches = kinds.filter((figures) => namesOf(figures).some((name) => name.includes(wanted)));
  const rows = showsAll ? matches : matches.slice(0, maxRows);
  return h('section', { class: 'card flush kinds', 'data-key': 'the kinds', 'aria-label': 'Kinds' },
    !few && h('div', { class: 'card-head', 'data-key': 'the filter' },
      h('h2', {}, `${number(kinds.length)} kinds`),
      h('input', {
        type: 'search', value: filter, 'aria-label': 'Filter the kinds', placeholder: 'Name or status', autocapitalize: 'off', spellcheck: 'false',
        oninput: choose(({ target }) => { filter = target.value; }),
      })),
    rows.map((figures) => kindRow(figures, opened.get(figures.kind) ?? few, catchingUp)),
    !rows.length && h('p', { class: 'soft' }, 'No kind matches.'),
    rows.length < matches.length && h('p', {}, h('button', { 'data-command': 'all', onclick: choose(() => { showsAll = true; }) }, `Show all ${number(matches.length)}`)));
}

function kindRow(figures, open, catchingUp) {
  const { kind, backlog } = figures;
  return h('section', { class: 'kind-row', 'data-key': kind, 'aria-label': kind },
    h('div', { class: 'kind-head' },
      h('h2', {}, h('button', { class: 'disclose', 'aria-expanded': String(open), onclick: choose(() => opened.set(kind, !open)) }, kind)),
      conditionBadge(conditionOf(figures)),
      h('dl', { class: 'figures' },
        fact('Waiting', number(figures.counts.waiting)),
        fact('Backlog', number(backlog), backlog > 0 && 'behind'),
        fact('Drain rate', catchingUp ? '–' : rate(figures.drain_rate)),
        fact('Time to drain', backlog && figures.time_to_drain && !catchingUp ? span(seconds(figures.time_to_drain)) : '–')),
      may('admin') && pauseButton(figures)),
    open && details(figures, catchingUp));
}

function pauseButton({ kind, paused }) {
  const verb = paused ? 'Resume' : 'Pause';
  async function send() {
    const result = await post(paused ? 'v1/resume' : 'v1/pause', { kind });
    if (result.next) return withNext(result, ['good', 'Resumed.']);
    return ['good', paused ? 'Resumed. The kind is running again.' : 'Paused. No action of the kind starts until you resume it.'];
  }
  return h('button', { 'data-command': 'pause', 'aria-label': `${verb} ${kind}`, onclick: ({ currentTarget }) => perform(currentTarget, kind, send) }, verb);
}

function details(figures, catchingUp) {
  const { kind, backlog, counts, handled } = figures;
  const rateOf = (name) => (catchingUp ? '–' : rate(figures[name]));
  return h('div', { class: 'kind-details', 'data-key': 'the details' },
    h('ul', { class: 'counts' },
      Object.keys(states).filter((state) => counts[state] || state === 'waiting').map((state) => h('li', { 'data-key': state },
        h('a', { class: `badge ${states[state]}`, href: link('/actions', { kind, state }) }, h('b', {}, number(counts[state])), ` ${words(state)}`))),
      h('li', { class: 'links' }, h('a', { href: link('/actions', { kind }) }, 'All actions'), h('a', { href: link('/', { kind }) }, 'Last hour'))),
    h('div', { class: 'kind-body' },
      h('dl', { class: 'figures' },
        fact('Handled', { true: 'yes', false: 'no' }[handled] ?? '–', handled === false && 'behind'),
        fact('Backlog age', backlog ? span(seconds(figures.backlog_age)) : '–', backlog > 0 && 'behind'),
        fact('Blocked', number(figures.blocked)),
        fact('Falling due', rateOf('arrival_rate')),
        fact('Completing', rateOf('completion_rate')),
        fact('Failing', rateOf('failure_rate'))),
      histogram('Due next', 'due', figures.due_next, 'Nothing waits for a later time'),
      histogram('Lateness, last hour', 'late', figures.lateness, 'Nothing started in the last hour')),
    figures.tenants && largestTenants(figures));
}

const largestTenants = ({ kind, tenants }) => h('figure', { class: 'tenants' },
  h('figcaption', {}, 'Tenants with the largest backlogs'),
  h('ol', {}, tenants.map(({ tenant, backlog, backlog_age: age }) => h('li', { 'data-key': tenant },
    h('a', { title: tenant, href: link('/actions', { kind, tenant }) }, userText(tenant)), ' ',
    h('span', { class: 'distance' }, h('b', {}, number(backlog)), h('span', { class: 'soft' }, ` overdue, up to ${span(seconds(age))}`))))));
