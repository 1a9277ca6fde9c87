import { get, getTimeline } from './api.js';
import { commandsFor, hasFired, stoppable } from './commands.js';
import { payloadBox, timeText, words } from './format.js';

// offersFor returns the commands of an action, each able to find out whether the action is still as its dialog shows it.
export function offersFor(action, timeline, now) {
  const known = new Set(timeline.actions.map(({ id }) => id));
  const opened = performance.now();
  return commandsFor(action, now).map((offer) => ({
    ...offer,
    answer: (result) => (offer.command === 'cancel' && sequelOf(result, known, now)) || offer.answer(result),
    // A read that fails must not keep a command from being sent: the server judges it in any case.
    async recheck() {
      const [fresh, stats] = await Promise.allSettled([getTimeline(action.kind, action.key), get('v1/stats')]);
      const present = stats.value?.now ?? new Date(Date.parse(now) + performance.now() - opened).toISOString();
      const latest = fresh.value?.actions.find(({ id }) => id === action.id);
      return {
        now: present,
        about: latest && commandsFor(latest, present)[0]?.about,
        change: fresh.value && changeOf(offer, action, { known, then: now }, fresh.value, present),
      };
    },
  }));
}

// sequelOf covers a change that came between the last check and a cancel.
function sequelOf({ outcome, actions: [answered], spared }, known, now) {
  const cancel = (action, at) => commandsFor(action, at).find(({ command }) => command === 'cancel');
  const action = answered?.action;
  if (outcome === 'too_late' && stoppable.includes(action?.state)) {
    return ['warn', `Not cancelled, as its fire time had passed. It is ${words(action.state)}, and can still be stopped: cancel it by force.`, cancel(action, action.due_at)];
  }
  // The skip of an occurrence itself brings on the next one.
  const newer = spared.findLast(({ id, series_id: series }) => !known.has(id) && !(series && series === action?.series_id));
  return outcome === 'cancelled' && newer && ['warn', `This action never runs, but ${anotherWaits(newer)}`, cancel(newer, now)];
}

const anotherWaits = (action) => `another action of this key waits, for ${timeText(action.due_at)}.`;

// A trigger of a debounce moves the action and changes its payload, but it is still what the reader means to cancel.
const wasTriggered = ({ id }, { events }) => events.findLast((event) => event.action_id === id)?.type === 'TaskDebounced';

// What was typed is kept, so the payload that it would replace is shown beside it.
const withPresentPayload = (offer, action) => ({ ...offer, preview: () => ['Saving replaces the payload as it is now:', payloadBox(action)] });

function changeOf(offer, before, { known, then }, timeline, now) {
  const same = (action) => action && offersFor(action, timeline, now).find(({ command }) => command === offer.command);
  const action = timeline.actions.find(({ id }) => id === before.id);
  const next = same(action);
  if (!next) {
    const newer = timeline.actions.findLast(({ id, state }) => !known.has(id) && state === 'waiting');
    const state = !action ? 'no longer on record' : action.state === 'waiting' ? 'past its fire time' : `now ${words(action.state)}`;
    return {
      text: `This action is ${state}, so nothing was sent.${newer ? ` But ${anotherWaits(newer)}` : ''}`,
      next: same(newer),
    };
  }
  const triggered = offer.command === 'cancel' && wasTriggered(action, timeline);
  const otherPayload = action.payload !== before.payload;
  const difference = [
    offer.command === 'cancel' && hasFired(action, now) && !hasFired(before, then) && 'Its fire time has passed, but it can still be stopped, by force.',
    offer.command === 'cancel' && action.state === 'started' && before.state !== 'started' && 'An attempt has begun.',
    !triggered && action.due_at !== before.due_at && `Its fire time is now ${timeText(action.due_at)}.`,
    !triggered && otherPayload && 'It has another payload.',
    offer.command === 'retry' && action.superseded && !before.superseded && 'It is now superseded.',
    offer.command === 'retry' && next.label !== offer.label && `It is now ${words(action.state)}.`,
  ].filter(Boolean);
  const sendsVersion = offer.command === 'update' || offer.command === 'reschedule';
  if (sendsVersion && action.version !== before.version && !difference.length) difference.push('It has a newer version.');
  if (!difference.length) return undefined;
  return {
    text: `This action has changed, so nothing was sent. ${difference.join(' ')}`,
    next: offer.command === 'update' && otherPayload ? withPresentPayload(next, action) : next,
  };
}
