import { getTimeline } from './api.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { badge, empty, fact, link, moment, outputBox, payloadBox, userText, zoneName } from './format.js';
import { history } from './history.js';
import { labelLinks } from './labels.js';
import { offersFor } from './recheck.js';
import { comingTimes, seriesCard } from './series.js';
import { currentError, fireTime, supersededBadge, supersededText } from './standing.js';

export const keyPage = {
  title: ({ key }) => key ?? 'Key',
  async load({ kind, key }) {
    const timeline = await getTimeline(kind, key);
    return { ...timeline, coming: await comingTimes(timeline) };
  },
  render({ kind }, stats, timeline) {
    const { actions, events, series, skips, coming } = timeline;
    const about = aboutKind(kind, timeline);
    if (!events.length && !actions.length && !series && !skips.length) {
      return [about, empty('Nothing is on record for this key', h('p', {}, 'It was never scheduled, or its retention has ended.'))];
    }
    const names = new Map(actions.map((action, i) => [action.id, `Action ${i + 1}`]));
    return [about, h('div', { class: 'columns' },
      h('div', {},
        seriesCard(series, skips, coming, stats.now),
        actions.map((action) => actionCard(action, names.get(action.id), timeline, stats.now)).reverse(),
        !actions.length && !series && empty('No action is remembered')),
      history(events, names, actions))];
  },
};

function aboutKind(kind, { handled, paused }) {
  return [
    h('p', { class: 'about soft' }, 'A key of the kind ', h('a', { href: link('/actions', { kind }) }, kind),
      handled && ', which a process handles', `. Times are in ${zoneName()}.`),
    handled === false && h('p', { class: 'notice warn', 'data-key': 'unhandled' },
      `No process handles the kind ${kind}, so none of its actions starts. Start a worker for it, or check the spelling of the kind.`),
    paused && h('p', { class: 'notice warn', 'data-key': 'paused' },
      `The kind ${kind} is paused, so none of its actions starts. Resume it on the `, h('a', { href: link('/') }, 'overview'), '.'),
  ];
}

function actionCard(action, name, timeline, now) {
  return h('section', { class: 'card action', 'data-key': action.id, 'aria-label': name },
    h('div', { class: 'card-head' },
      h('h2', {}, name),
      badge(action.state),
      supersededBadge(action),
      action.series_id && h('span', { class: 'badge plain', 'data-key': 'occurrence' }, 'occurrence'),
      h('div', { class: 'buttons' }, offersFor(action, timeline, now).map(commandButton))),
    action.superseded && h('p', { class: 'notice warn' }, supersededText),
    labelLinks(action, '/actions'),
    h('dl', { class: 'facts' },
      fact('Fire time', fireTime(action, now)),
      action.next_at && fact('Next attempt', moment(action.next_at, now)),
      fact('Issued', moment(action.issued_at, now)),
      action.attempt > 0 && fact('Attempt', action.attempt),
      action.snoozed_since && fact('Snoozed since', moment(action.snoozed_since, now)),
      action.snooze_cause && fact('Snooze cause', userText(action.snooze_cause)),
      action.last_error && (currentError(action)
        ? fact('Last error', userText(action.last_error), 'error') : fact('Earlier error', userText(action.last_error), 'soft')),
      fact('Id', userText(action.id), 'mono'),
      fact('Business key', userText(action.business_key), 'mono')),
    payloadBox(action),
    outputBox(action));
}
