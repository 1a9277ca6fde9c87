import { post } from './api.js';
import { byForce, comingTimes, skipNextButton } from './coming.js';
import { cancelAnswer, outcomes, reasonField, stoppable } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { badge, fact, instant, moment, occurrences, payloadBox, rule, userText } from './format.js';
import { may } from './grant.js';
import { labelLinks } from './labels.js';
import { withNext } from './next.js';
import { perform } from './notice.js';
import { comesBack, sealedBadge } from './standing.js';
import { priorityBadge } from './timing.js';

const willComeBack = 'This series has been declared more than once, so its program will bring it back after it is ended.';
const whatASealDoes = 'A sealed series stays ended until its key is erased. For the retention, the seal also cancels whatever else is scheduled for the key.';

// seriesCard also shows the skips of a key that has no series, since they hold for a later one.
export function seriesCard(timeline, now) {
  const { series, coming, stray_skips: strays } = timeline;
  if (!series && !strays) return null;
  const target = { kind: series?.kind, key: series?.key };
  const live = series && series.state !== 'ended';
  const paused = series?.state === 'paused';
  const returns = Boolean(series) && comesBack(series, now);
  return h('section', { class: 'card series', 'data-key': 'the series', 'aria-label': 'Series' },
    h('div', { class: 'card-head' },
      h('h2', {}, series ? 'Series' : 'Skips'),
      series && badge(series.state),
      series && [sealedBadge(series), priorityBadge(series)],
      returns && !live && h('div', { class: 'buttons' }, commandButton(sealOffer(target))),
      live && h('div', { class: 'buttons' },
        skipNextButton(timeline, now),
        may('schedule') && h('button', { 'data-key': 'pause', 'data-command': 'pause', onclick: pauseSeries(target, !paused) }, paused ? 'Resume' : 'Pause'),
        commandButton(endOffer(target, returns, paused)))),
    returns && !live && h('p', { class: 'notice warn', 'data-key': 'returns' }, `${willComeBack} Seal it, or pause it once it is back.`),
    series?.sealed && h('p', { class: 'soft', 'data-key': 'seal' }, 'No declaration starts it again until its key is erased.'),
    series && labelLinks(series, '/series'),
    series ? facts(series, now) : h('p', { class: 'soft' }, 'The key has no series.'),
    series?.next_due_at && !coming && live
      && h('p', { class: 'error' }, 'The coming times cannot be shown, as this server does not know the zone.'),
    comingTimes(timeline, now),
    series && payloadBox(series));
}

const calendarLines = (text) => h('pre', { class: 'rrule', tabindex: 0, role: 'group', 'aria-label': 'Rule' }, text);

function facts(series, now) {
  return h('dl', { class: 'facts' },
    fact('Rule', series.rrule ? calendarLines(series.rrule) : rule(series)),
    fact('Zone', userText(series.tz || 'UTC')),
    series.at && fact('From', instant(series.at)),
    series.until && fact('Until', moment(series.until, now)),
    series.count && fact('Ends after', occurrences(series.count)),
    fact('When overdue', series.catch_up === 'latest' ? 'only the newest occurrence runs' : 'each occurrence runs, in order'),
    series.jitter && fact('Jitter', `up to ${series.jitter}`),
    fact('Issued', moment(series.issued_at, now)));
}

const endOffer = (target, returns, paused) => ({
  target, command: 'cancel', label: 'End', title: 'End the series of',
  confirm: (form) => (form.has('seal') ? 'End and seal the series' : 'End the series'),
  explain: 'This cancels the key: no later occurrence starts, and its other waiting actions are cancelled too. What has already fired goes on.',
  warning: returns && `${willComeBack} To prevent that, ${paused ? 'leave it paused' : 'pause it instead'}, or seal it.`,
  fields: () => [
    reasonField(),
    h('label', { class: 'check' }, h('input', { type: 'checkbox', name: 'seal' }), 'Seal it'),
    h('p', { class: 'soft' }, whatASealDoes),
    returns && !paused && h('p', {}, h('button', { type: 'button', 'data-instead': true, onclick: pauseInstead(target) }, 'Pause it instead')),
  ],
  body: (form) => ({ reason: form.get('reason'), seal: form.has('seal') }),
  answer(result) {
    if (!result.series_ended) return cancelAnswer(result, ['warn', 'This did not end the series. It may no longer be on record.']);
    return cancelAnswer(result, {
      cancelled: ['good', 'No later occurrence starts.'],
      too_late: ['warn', `An action that had already fired is not taken back.${result.actions.some(({ action }) => stoppable.includes(action?.state)) ? ` ${byForce}` : ''}`],
    }[result.outcome] ?? outcomes[result.outcome]);
  },
});

const sealOffer = (target) => ({
  target, command: 'cancel', label: 'Seal', title: 'Seal the series of', confirm: 'Seal the series',
  explain: `${whatASealDoes} The key's waiting actions are cancelled.`,
  fields: reasonField,
  body: (form) => ({ reason: form.get('reason'), seal: true }),
  answer: (result) => cancelAnswer(result, ['good', 'The key is sealed.']),
});

const pauseInstead = (target) => (event) => {
  event.currentTarget.closest('dialog').close();
  return pauseSeries(target, true)(event);
};

const pauseSeries = (target, paused) => ({ currentTarget: button }) => perform(button, target.key, async () => {
  const { outcome, next } = await post(paused ? 'v1/pause' : 'v1/resume', { ...target, series: true });
  if (next) return withNext({ next }, ['good', 'Resumed.']);
  return {
    paused: ['good', 'Paused. Occurrences are left out until you resume the series.'],
    resumed: ['good', 'Resumed. Occurrences run again from now on.'],
    not_found: ['warn', 'The series has ended.'],
  }[outcome];
});
