import { post } from './api.js';
import { cancelAnswer, outcomes, reasonField, stoppable } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { badge, fact, instant, moment, occurrences, payloadBox, rule, timeText, userText } from './format.js';
import { labelLinks } from './labels.js';
import { perform } from './notice.js';
import { comesBack, sealedBadge } from './standing.js';
import { enteredTime, timeField, timePreview } from './time-field.js';
import { isPaused, priorityBadge } from './timing.js';

const byForce = 'It can still be stopped, by force, with the button on its card.';
const willComeBack = 'This series has been declared more than once, so its program will bring it back after it is ended.';
const whatASealDoes = 'A sealed series stays ended until its key is erased. For the retention, the seal also cancels whatever else is scheduled for the key.';

// seriesCard also shows the skips of a key that has no series, since they hold for a later one.
export function seriesCard({ series, skips, actions, coming: times = [] }, now) {
  const ahead = (time) => Date.parse(time) > Date.parse(now);
  const skipped = skips.filter(ahead);
  if (!series && !skipped.length) return null;
  const target = { kind: series?.kind, key: series?.key };
  const live = series && series.state !== 'ended';
  const paused = series?.state === 'paused';
  // A resume is of the key's countdown for as long as that is paused.
  const switchable = !paused || !actions.some((action) => isPaused(action, now));
  const returns = Boolean(series) && comesBack(series, now);
  const skippable = times.filter((time) => ahead(time) && !skipped.includes(time));
  const listed = [...new Set([...times, ...skipped])].sort((a, b) => Date.parse(a) - Date.parse(b));
  return h('section', { class: 'card series', 'data-key': 'the series', 'aria-label': 'Series' },
    h('div', { class: 'card-head' },
      h('h2', {}, series ? 'Series' : 'Skips'),
      series && badge(series.state),
      series && [sealedBadge(series), priorityBadge(series)],
      returns && !live && h('div', { class: 'buttons' }, commandButton(sealOffer(target))),
      live && h('div', { class: 'buttons' },
        commandButton({ ...skipOffer(target, skippable[0], times, now), label: 'Skip next' }),
        switchable && h('button', { 'data-key': 'pause', 'data-command': 'pause', onclick: pauseSeries(target, !paused) }, paused ? 'Resume' : 'Pause'),
        commandButton(endOffer(target, returns, paused)))),
    returns && !live && h('p', { class: 'notice warn', 'data-key': 'returns' }, `${willComeBack} Seal it, or pause it once it is back.`),
    series?.sealed && h('p', { class: 'soft', 'data-key': 'seal' }, 'No declaration starts it again until its key is erased.'),
    series && labelLinks(series, '/series'),
    series ? facts(series, now) : h('p', { class: 'soft' }, 'The key has no series. One that is declared later leaves these times out.'),
    series?.next_due_at && !times.length && live
      && h('p', { class: 'error' }, 'The coming times cannot be shown, as this server does not know the zone.'),
    listed.length > 0 && h('h3', {}, times.length ? 'Coming times' : 'Coming skips'),
    h('ol', { class: 'times' }, listed.map((time) => h('li', { 'data-key': time },
      moment(time, now),
      skipped.includes(time) && h('span', { class: 'badge plain', 'data-key': 'skipped' }, 'skipped'),
      skippable.includes(time) && commandButton({ ...skipOffer(target, time, times, now), name: `Skip ${timeText(time)}` })))),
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

// A skip always names its time, so that it cannot hit a later occurrence than the one that the dialog showed.
const skipOffer = (target, time, coming, now) => ({
  target, now, command: 'skip', label: 'Skip', title: 'Skip an occurrence of', confirm: 'Skip the occurrence',
  explain: 'It will never run, and a skip cannot be taken back. The series goes on.',
  fields: () => timeField('Fire time of the occurrence', time ?? now, time && timeText(time)),
  preview: timePreview,
  body(form) {
    // The page prints whole seconds, and an occurrence may fall between two.
    const entered = enteredTime(form, now);
    return { at: coming.find((each) => timeText(each) === timeText(entered)) ?? entered };
  },
  answer: ({ outcome, at, action }) => ({
    cancelled: ['good', `Skipped. The occurrence at ${timeText(at)} never starts.`],
    too_late: ['warn', `Too late: the occurrence at ${timeText(at)} has fired.${stoppable.includes(action?.state) ? ` ${byForce}` : ''}`],
    not_found: ['warn', `The series has no occurrence at ${timeText(at)}. The skip is remembered.`],
  })[outcome],
});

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
  const { outcome } = await post(paused ? 'v1/pause' : 'v1/resume', target);
  return {
    paused: ['good', 'Paused. Occurrences are left out until you resume the series.'],
    resumed: ['good', 'Resumed. Occurrences run again from now on.'],
    not_found: ['warn', 'The series has ended.'],
  }[outcome];
});
