import { getTimeline } from './api.js';
import { countdownButton } from './countdown.js';
import { commandButton } from './dialog.js';
import { itemList } from './digest.js';
import { h } from './dom.js';
import { badge, empty, fact, link, moment, outputBox, payloadBox, userText, zoneName } from './format.js';
import { history } from './history.js';
import { labelLinks } from './labels.js';
import { offersFor } from './recheck.js';
import { newestFirst, remainingStepsButton } from './sequence.js';
import { seriesCard } from './series.js';
import { currentError, fireTime, supersededBadge, supersededText } from './standing.js';
import { timingBadges, timingFacts } from './timing.js';
import { whyInCard } from './why.js';

export const keyPage = {
  title: ({ key }) => key ?? 'Key',
  load: ({ kind, key }) => getTimeline(kind, key),
  render({ kind }, stats, timeline) {
    const { actions, events, series, skips } = timeline;
    const about = aboutKind(kind, timeline);
    if (!events.length && !actions.length && !series && !skips.length) {
      return [about, empty('Nothing is on record for this key', h('p', {}, 'It was never scheduled, or its retention has ended.'))];
    }
    const names = new Map(actions.map((action, i) => [action.id, `Action ${i + 1}`]));
    return [about, keyButtons(timeline, stats.now), h('div', { class: 'columns', 'data-key': 'columns' },
      h('div', {},
        seriesCard(timeline, stats.now),
        newestFirst(actions).map((action) => actionCard(action, names.get(action.id), timeline, stats.now)),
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

// These commands are for several actions at once.
function keyButtons(timeline, now) {
  const buttons = [countdownButton(timeline, now), remainingStepsButton(timeline.actions, now)].filter(Boolean);
  return buttons.length > 0 && h('div', { class: 'key-buttons', 'data-key': 'key buttons' }, buttons);
}

function actionCard(action, name, timeline, now) {
  return h('section', { class: 'card action', 'data-key': action.id, 'aria-label': name },
    h('div', { class: 'card-head' },
      h('h2', {}, name),
      badge(action.state),
      supersededBadge(action),
      timingBadges(action, now),
      action.series_id && h('span', { class: 'badge plain', 'data-key': 'occurrence' }, 'occurrence'),
      h('div', { class: 'buttons' }, offersFor(action, timeline, now).map(commandButton))),
    whyInCard(action),
    action.superseded && h('p', { class: 'notice warn' }, supersededText),
    labelLinks(action, '/actions'),
    h('dl', { class: 'facts' },
      fact('Fire time', fireTime(action, now)),
      timingFacts(action, now),
      action.next_at && fact('Next attempt', moment(action.next_at, now)),
      fact('Issued', moment(action.issued_at, now)),
      action.attempt > 0 && fact('Attempt', action.attempt),
      action.snoozed_since && fact('Snoozed since', moment(action.snoozed_since, now)),
      action.snooze_cause && fact('Snooze cause', userText(action.snooze_cause)),
      action.last_error && (currentError(action)
        ? fact('Last error', userText(action.last_error), 'error') : fact('Earlier error', userText(action.last_error), 'soft')),
      fact('Id', userText(action.id), 'mono'),
      fact('Business key', userText(action.business_key), 'mono')),
    action.item_ids ? itemList(action, now) : payloadBox(action),
    outputBox(action));
}
