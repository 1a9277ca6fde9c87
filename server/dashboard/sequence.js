// The steps of a sequence, as the key's page orders and cancels them.
import { cancelAnswer, hasFired, outcomes, reasonField } from './commands.js';
import { commandButton } from './dialog.js';

// A step's id is that of its sequence, a hyphen and its number.
const sequenceOf = ({ id, step }) => step > 0 && id.slice(0, id.lastIndexOf('-'));

// newestFirst keeps the steps of a sequence together, in the order in which they run.
export function newestFirst(actions) {
  const groups = Map.groupBy(actions, (action) => sequenceOf(action) || action);
  return [...groups.values()].reverse().flatMap((group) => group.sort((a, b) => a.step - b.step));
}

// remainingStepsButton is for the newest sequence, if more than one of its steps is to come.
export function remainingStepsButton(actions, now) {
  const coming = actions.filter((action) => action.step > 0 && !hasFired(action, now));
  const last = coming.at(-1);
  if (coming.filter((step) => sequenceOf(step) === sequenceOf(last)).length < 2) return null;
  return commandButton({
    target: { kind: last.kind, key: last.key, id: sequenceOf(last) },
    command: 'cancel', label: 'Cancel the remaining steps', title: 'Cancel the remaining steps of',
    confirm: 'Cancel the steps', explain: 'No step whose fire time is still to come will run.',
    fields: reasonField,
    body: (form) => ({ reason: form.get('reason') }),
    answer: (result) => cancelAnswer(result, {
      cancelled: ['good', 'Cancelled. The remaining steps never start.'],
      too_late: ['warn', 'No later step starts. One that had already fired is not taken back.'],
    }[result.outcome] ?? outcomes[result.outcome]),
  });
}
