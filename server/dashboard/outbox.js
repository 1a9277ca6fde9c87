import { get } from './api.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { fact, number, seconds, span, userText } from './format.js';
import { grid } from './sources.js';

const maxRows = 10;

// loadFailedRows gives the oldest of them. The figures are of use without the rows.
export const loadFailedRows = () => get('v1/outbox').catch((error) => ({ rows: [], error }));

export const hasFailedRows = (outbox) => outbox?.parked > 0 || outbox?.retrying > 0;

export function outboxCard(outbox, failed) {
  return h('section', { class: 'card sources outbox', 'data-key': 'the outbox', 'aria-label': 'Outbox' },
    h('h2', {}, 'Outbox'),
    outbox.problem ? h('p', { class: 'behind' }, 'It cannot be read: ', userText(outbox.problem)) : figures(outbox),
    hasFailedRows(outbox) && failed && failedRows(failed, outbox.parked + outbox.retrying));
}

const figures = ({ waiting, oldest_age: age, retrying, parked }) => h('dl', { class: 'figures' },
  fact('Waiting', number(waiting)),
  fact('Oldest', waiting ? span(seconds(age)) : '–'),
  fact('Retrying', number(retrying), retrying > 0 && 'behind'),
  fact('Parked', number(parked), parked > 0 && 'behind'));

function failedRows({ rows, error }, total) {
  if (error) return h('p', { class: 'behind' }, error.message);
  const shown = rows.slice(0, maxRows);
  return [
    grid('Rows that have failed', ['Row', 'Command', 'Cause', 'Action'], shown.map(failedRow)),
    total > shown.length && h('p', { class: 'soft' }, 'To see them all, run ', h('code', {}, 'unless outbox list'), '.'),
  ];
}

function failedRow(row) {
  return h('tr', { 'data-key': row.row },
    h('td', {}, String(row.row), ' ', h('span', { class: 'soft' }, row.parked ? 'parked' : 'retrying')),
    h('td', { class: 'text' }, [row.operation, row.kind, row.key].filter(Boolean).map((word) => [userText(word), ' '])),
    h('td', { class: 'text' }, userText(row.error)),
    h('td', {}, commandButton(discardOffer(row))));
}

const discardOffer = ({ row, operation, command, payload }) => ({
  command: 'outbox/discard', role: 'admin', target: { row }, label: 'Discard', name: `Discard row ${row}`, subject: `row ${row}`,
  confirm: 'Discard the row',
  explain: 'The row is deleted without being sent. If you still want its command, give that again first.',
  warning: operation !== 'schedule' && 'The actions that it was to cancel, skip or erase are left as they are.',
  fields: () => [command, payload].filter(Boolean).map((text) => h('pre', { tabindex: 0 }, userText(text))),
  answer: ({ discarded }) => (discarded ? ['good', 'Discarded.'] : ['warn', 'The row is no longer there.']),
});
