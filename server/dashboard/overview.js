import { base } from './api.js';
import { setPaused } from './commands.js';
import { h } from './dom.js';
import { catchingUp, compact, empty, fact, link, number, seconds, span, states, userText, words } from './format.js';

export const overview = {
  title: () => 'Overview',
  render(_, stats) {
    // A configured kind is listed before it has any action.
    const unused = !stats.kinds.some(({ counts }) => Object.values(counts).some(Boolean));
    return [unused && (stats.catching_up ? catchingUp() : firstSteps()), stats.kinds.map(kindCard)];
  },
};

function firstSteps() {
  return empty('Nothing is scheduled yet',
    h('p', {}, 'Schedule an action, and it shows up here by itself.'),
    h('pre', { tabindex: 0 }, `unless schedule expire order-42 --after 15m --server ${base.replace(/\/$/, '')}`),
    h('p', {}, 'Or over HTTP, from any language:'),
    h('pre', { tabindex: 0 }, `curl ${base}v1/schedule \\\n  -d '{"kind": "expire", "key": "order-42", "after": "15m"}'`));
}

function kindCard(figures) {
  const { kind, paused, backlog, counts } = figures;
  const verb = paused ? 'Resume' : 'Pause';
  const toDrain = figures.time_to_drain === null ? 'not draining' : span(seconds(figures.time_to_drain));
  return h('section', { class: 'card', 'data-key': kind, 'aria-label': kind },
    h('div', { class: 'card-head' },
      h('h2', {}, h('a', { href: link('/actions', { kind }) }, kind)),
      paused && h('span', { class: 'badge warn' }, 'paused'),
      h('div', { class: 'buttons' },
        h('button', { 'data-command': 'pause', 'aria-label': `${verb} ${kind}`, onclick: () => setPaused(kind, !paused) }, verb))),
    h('ul', { class: 'counts' }, Object.keys(states).filter((state) => counts[state] || state === 'waiting').map((state) =>
      h('li', { 'data-key': state },
        h('a', { class: `badge ${states[state]}`, href: link('/actions', { kind, state }) }, h('b', {}, number(counts[state])), ` ${words(state)}`)))),
    h('div', { class: 'kind-body' },
      h('dl', { class: 'figures' },
        fact('Backlog', number(backlog), backlog > 0 && 'behind'),
        fact('Backlog age', backlog ? span(seconds(figures.backlog_age)) : '–', backlog > 0 && 'behind'),
        fact('Drain rate', `${figures.drain_rate.toLocaleString('en', { maximumFractionDigits: figures.drain_rate < 10 ? 2 : 0 })}/s`),
        fact('Time to drain', backlog ? toDrain : '–')),
      chart('Due next', 'due', figures.due_next, 'Nothing waits for a later time'),
      chart('Lateness, last hour', 'late', figures.lateness, 'Nothing started in the last hour')),
    figures.tenants && largestTenants(figures));
}

const largestTenants = ({ kind, tenants }) => h('figure', { class: 'tenants' },
  h('figcaption', {}, 'Tenants with the largest backlogs'),
  h('ol', {}, tenants.map(({ tenant, backlog, backlog_age: age }) => h('li', { 'data-key': tenant },
    h('a', { title: tenant, href: link('/actions', { kind, tenant }) }, userText(tenant)), ' ',
    h('span', { class: 'distance' }, h('b', {}, number(backlog)), h('span', { class: 'soft' }, ` overdue, up to ${span(seconds(age))}`))))));

function chart(title, tone, buckets, ifNone) {
  const most = Math.max(0, ...buckets.map((bucket) => bucket.count));
  const column = ({ up_to: upTo, count }, i) => {
    const height = count ? Math.max(3, Math.round((100 * count) / most)) : 0;
    const label = upTo ? `≤${upTo.replace('100ms', '0.1s')}` : `>${buckets[i - 1].up_to}`;
    return h('li', { title: `${label}: ${number(count)}` },
      h('span', { class: 'soft label' }, label),
      h('svg', { 'aria-hidden': 'true' },
        h('rect', { x: '10%', width: '80%', y: `${100 - height}%`, height: `${height}%`, rx: 2 })),
      h('span', { class: count ? 'count' : 'count soft' }, compact(count)));
  };
  return h('figure', { class: `chart ${tone}` },
    h('figcaption', {}, title),
    most ? h('ol', {}, buckets.map(column)) : h('p', { class: 'soft' }, ifNone));
}
