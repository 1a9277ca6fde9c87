import { troubled } from './errors.js';
import { h } from './dom.js';
import { link, number, userText, words } from './format.js';

const maxListed = 6;

const listOf = (filter, text) => h('a', { href: link('/actions', filter) }, text);

// How to show each cause that the server gives, gravest first, and where the reader can go from there.
const concerns = [
  {
    cause: 'unhandled', label: 'no handler', tone: 'bad',
    more: ({ kind }) => ['Start its worker, or start the server with ', h('code', {}, `--webhook ${kind}=URL`), '.'],
  },
  {
    cause: 'failing', label: 'failing', tone: 'bad',
    more: ({ kind }) => listOf({ kind, state: troubled.join(',') }, 'See the errors.'),
  },
  { cause: 'falling_behind', label: 'falling behind', tone: 'bad' },
  {
    cause: 'stuck', label: 'stuck', tone: 'bad',
    more: ({ kind }) => listOf({ kind, state: [...troubled, 'compensating'].join(',') }, 'See the errors.'),
  },
  {
    cause: 'flooded', label: 'flooded', tone: 'warn',
    more: ({ kind }, { tenant }) => ['The tenant is ', listOf({ kind, tenant }, userText(tenant)), '.'],
  },
  { cause: 'late', label: 'late', tone: 'warn' },
  { cause: 'held', label: 'held', tone: 'warn' },
  {
    cause: 'snoozing', label: 'snoozing', tone: 'warn',
    more: ({ kind, snoozed }) => snoozed && ['The longest is ',
      h('a', { href: link('/key', { kind, key: snoozed.key }) }, userText(snoozed.key)),
      snoozed.cause ? [': ', userText(snoozed.cause)] : '.'],
  },
  { cause: 'paused', label: 'paused', tone: 'warn' },
  {
    cause: 'parked', label: 'has failures', tone: 'warn',
    more: ({ kind }) => listOf({ kind, state: 'failed,compensation_failed' }, 'Retry or cancel.'),
  },
];

const calm = [
  { status: 'draining', label: 'draining', tone: 'calm' },
  { status: 'unhandled', label: 'no handler', tone: 'plain' },
  { status: 'ok', label: 'ok', tone: 'good' },
];

const conditions = [...concerns, ...calm];
const conditionFor = (concern) => concerns.find(({ cause }) => cause === concern.cause);

export function conditionOf(figures) {
  if (figures.attention) return conditionFor(figures.attention[0]);
  return calm.find(({ status }) => status === figures.status) ?? calm.at(-1);
}

// labelsOf has every word under which a kind is shown.
export const labelsOf = (figures) => (figures.attention?.map(conditionFor) ?? [conditionOf(figures)]).map(({ label }) => label);

export const conditionBadge = ({ label, tone }) => h('span', { class: `badge ${tone}` }, label);

// Kinds of one condition keep the server's order, by name, so that rows do not jump as figures change.
export const troubleFirst = (kinds) => kinds.toSorted((a, b) => conditions.indexOf(conditionOf(a)) - conditions.indexOf(conditionOf(b)));

export function attention(troubles, kinds, catchingUp) {
  const needy = kinds.filter((figures) => figures.attention);
  if (!troubles.length && !needy.length) {
    // Figures that lag cannot show that all is well.
    return !catchingUp && h('p', { class: 'attention notice good', 'data-key': 'all is well' }, 'Nothing needs attention.');
  }
  return h('section', { class: 'attention card', 'data-key': 'needs attention' },
    h('h2', {}, 'Needs attention'),
    h('ul', {},
      troubles.map(({ cause, detail }) => h('li', {}, conditionBadge({ label: words(cause), tone: 'bad' }), h('span', {}, detail))),
      needy.slice(0, maxListed).flatMap((figures) => figures.attention.map((concern) => concernRow(figures, concern)))),
    needy.length > maxListed && h('p', { class: 'soft' }, `And ${number(needy.length - maxListed)} more, which come next in the list of kinds.`));
}

function concernRow(figures, concern) {
  const { kind } = figures;
  const condition = conditionFor(concern);
  return h('li', { 'data-key': `${kind} ${concern.cause}` }, conditionBadge(condition),
    h('span', {}, h('a', { class: 'name', href: link('/', { kind }) }, kind), ` ${concern.text} `, condition.more?.(figures, concern)));
}
