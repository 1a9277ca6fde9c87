import { h } from './dom.js';
import { link, number, rate, seconds, span, userText, words } from './format.js';

const maxListed = 6;

const actions = (n) => `${number(n)} ${n === 1 ? 'action' : 'actions'}`;
const unfinished = ({ counts }) => counts.waiting + counts.started + counts.retrying + counts.compensating;
const parked = ({ counts }) => counts.failed + counts.compensation_failed;
const listOf = (kind, state, text) => h('a', { href: link('/actions', { kind, state }) }, text);
const parkedState = ({ counts }) => (counts.failed ? 'failed' : 'compensation_failed');
const hasStatus = (status) => (figures) => figures.status === status;

// The conditions of a kind, gravest first. A kind has the first that fits, and needs attention if that has advice.
const conditions = [
  {
    label: 'no handler', tone: 'bad', fits: (f) => f.status === 'unhandled' && unfinished(f) > 0,
    advice: (f) => [`No process handles it, so ${actions(unfinished(f))} cannot run. Start its worker, or start the server with `,
      h('code', {}, `--webhook ${f.kind}=URL`), '.', f.paused && ' It is also paused.'],
  },
  {
    label: 'failing', tone: 'bad', fits: hasStatus('failing'),
    advice: (f) => ['Most of its latest attempts failed. ',
      listOf(f.kind, f.counts.retrying || !parked(f) ? 'retrying' : parkedState(f), 'See the errors.')],
  },
  {
    label: 'falling behind', tone: 'bad', fits: hasStatus('falling_behind'),
    advice: (f) => `Actions fall due at ${rate(f.arrival_rate)}, and start at ${rate(f.drain_rate)}. The oldest is ${span(seconds(f.backlog_age))} overdue. Add workers, or raise its limits.`,
  },
  {
    label: 'snoozing', tone: 'warn', fits: (f) => f.status === 'snoozing' && f.snoozed,
    advice: ({ kind, snoozed }) => [`Its handler keeps putting off ${actions(snoozed.count)}, the longest `,
      h('a', { href: link('/key', { kind, key: snoozed.key }) }, userText(snoozed.key)), snoozed.cause ? [': ', userText(snoozed.cause)] : '.'],
  },
  {
    label: 'paused', tone: 'warn', fits: (f) => f.paused,
    advice: (f) => `Nothing starts until you resume it.${f.backlog ? ` It has ${actions(f.backlog)} overdue.` : ''}`,
  },
  {
    label: 'has failures', tone: 'warn', fits: (f) => parked(f) > 0,
    advice: (f) => [`${actions(parked(f))} failed for good. `, listOf(f.kind, parkedState(f), 'Retry or cancel.')],
  },
  { label: 'draining', tone: 'calm', fits: hasStatus('draining') },
  { label: 'no handler', tone: 'plain', fits: hasStatus('unhandled') },
  { label: 'ok', tone: 'good', fits: () => true },
];

export const conditionOf = (figures) => conditions.find(({ fits }) => fits(figures));
export const conditionBadge = ({ label, tone }) => h('span', { class: `badge ${tone}` }, label);

// Kinds of one condition keep the server's order, by name, so that rows do not jump as figures change.
export const troubleFirst = (kinds) => kinds.toSorted((a, b) => conditions.indexOf(conditionOf(a)) - conditions.indexOf(conditionOf(b)));

export function attention(troubles, kinds, catchingUp) {
  const troubled = kinds.filter((figures) => conditionOf(figures).advice);
  if (!troubles.length && !troubled.length) {
    // Figures that lag cannot show that all is well.
    return !catchingUp && h('p', { class: 'attention notice good', 'data-key': 'all is well' }, 'Nothing needs attention.');
  }
  return h('section', { class: 'attention card', 'data-key': 'needs attention' },
    h('h2', {}, 'Needs attention'),
    h('ul', {},
      troubles.map(({ cause, detail }) => h('li', {}, conditionBadge({ label: words(cause), tone: 'bad' }), h('span', {}, detail))),
      troubled.slice(0, maxListed).map((figures) => h('li', {}, conditionBadge(conditionOf(figures)),
        h('span', {}, h('a', { class: 'name', href: link('/', { kind: figures.kind }) }, figures.kind), ' ', conditionOf(figures).advice(figures))))),
    troubled.length > maxListed && h('p', { class: 'soft' }, `And ${number(troubled.length - maxListed)} more, which come next in the list of kinds.`));
}
