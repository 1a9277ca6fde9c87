import { conditionBadge } from './attention.js';
import { h } from './dom.js';
import { fact, instant, number, seconds, span, userText } from './format.js';

export function subscriptionsCard(subscriptions) {
  return h('section', { class: 'card subscriptions', 'data-key': 'the subscriptions', 'aria-label': 'Subscriptions' },
    h('h2', {}, 'Subscriptions'),
    h('ul', {}, subscriptions.map(subscriptionRow)));
}

function subscriptionRow({ name, unread, lag, failing, gap_at: gapAt }) {
  return h('li', { 'data-key': name },
    h('strong', {}, name),
    conditionBadge(failing ? { label: 'failing', tone: 'bad' } : { label: 'ok', tone: 'good' }),
    h('dl', { class: 'figures' },
      fact('Unread', number(unread)),
      fact('Behind', unread ? span(seconds(lag)) : '–', failing && 'behind')),
    failing && h('p', { 'data-key': 'failing' }, 'It keeps trying the event ', h('code', {}, failing.id),
      `, a ${failing.type} of ${failing.kind}: `, userText(failing.error)),
    gapAt && h('p', { 'data-key': 'gap' }, 'It may have missed events, which the retention had removed by ', instant(gapAt), '.'));
}
