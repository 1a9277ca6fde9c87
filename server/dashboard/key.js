import { getTimeline } from './api.js';
import { commandsFor } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { badge, empty, fact, link, moment, payloadBox, userText } from './format.js';
import { history } from './history.js';
import { labelLinks } from './labels.js';
import { comingTimes, seriesCard } from './series.js';

export const keyPage = {
  title: ({ key }) => key ?? 'Key',
  async load({ kind, key }) {
    const timeline = await getTimeline(kind, key);
    return { ...timeline, coming: await comingTimes(timeline) };
  },
  render({ kind }, stats, { actions, events, series, skips, coming }) {
    const about = h('p', { class: 'about soft' }, 'A key of the kind ', h('a', { href: link('/actions', { kind }) }, kind), '. Times are in UTC. ',
      stats.kinds.some((figures) => figures.kind === kind && figures.paused) && h('span', { class: 'badge warn' }, 'kind is paused'));
    if (!events.length && !actions.length && !series && !skips.length) {
      return [about, empty('Nothing is on record for this key', h('p', {}, 'It was never scheduled, or its retention has ended.'))];
    }
    const names = new Map(actions.map((action, i) => [action.id, `Action ${i + 1}`]));
    return [about, h('div', { class: 'columns' },
      h('div', {},
        seriesCard(series, skips, coming, stats.now),
        actions.map((action) => actionCard(action, names.get(action.id), stats.now)).reverse(),
        !actions.length && !series && empty('No action is remembered')),
      history(events, names))];
  },
};

function actionCard(action, name, now) {
  return h('section', { class: 'card action', 'data-key': action.id, 'aria-label': name },
    h('div', { class: 'card-head' },
      h('h2', {}, name),
      badge(action.state),
      action.series_id && h('span', { class: 'badge plain', 'data-key': 'occurrence' }, 'occurrence'),
      h('div', { class: 'buttons' }, commandsFor(action, now).map(commandButton))),
    labelLinks(action, '/actions'),
    h('dl', { class: 'facts' },
      fact('Fire time', moment(action.due_at, now)),
      action.next_at && fact('Next attempt', moment(action.next_at, now)),
      fact('Issued', moment(action.issued_at, now)),
      action.attempt > 0 && fact('Attempt', action.attempt),
      action.snoozed_since && fact('Snoozed since', moment(action.snoozed_since, now)),
      action.snooze_cause && fact('Snooze cause', userText(action.snooze_cause)),
      action.last_error && fact('Last error', userText(action.last_error), 'error'),
      fact('Id', userText(action.id), 'mono'),
      fact('Business key', userText(action.business_key), 'mono')),
    payloadBox(action));
}
