import { h, show } from './dom.js';
import { userText } from './format.js';

// A notice goes by itself, so that it cannot pass for the present state.
const lifetimes = { good: 10_000, other: 60_000 };
const maxElsewhere = 5;

// The last answer for each page, by the page's address.
const answers = new Map();

// answerFor is called when a command is sent, with the key, kind or label that it acts on.
// The function that it returns shows the answer under that name, on the page where the command was given.
export function answerFor(subject) {
  const page = location.hash;
  return (tone, text) => {
    const answer = { subject, tone, text, page };
    answers.set(page, answer);
    setTimeout(() => dismiss(answer), lifetimes[tone] ?? lifetimes.other);
    drawNotices();
    document.dispatchEvent(new Event('commanded'));
  };
}

// busy marks a button while work runs, and does nothing if it is marked already. The button keeps the focus, which a disabled one would lose.
export async function busy(button, work) {
  if (button.ariaBusy) return;
  button.ariaBusy = button.ariaDisabled = 'true';
  try {
    await work();
  } finally {
    button.ariaBusy = button.ariaDisabled = null;
  }
}

// perform runs a command that needs no dialog. work returns [tone, text], and its error is shown too.
export const perform = (button, subject, work) => busy(button, async () => {
  const answer = answerFor(subject);
  answer(...await work().catch((error) => ['bad', error.message]));
});

function dismiss(answer) {
  if (answers.get(answer.page) === answer) answers.delete(answer.page);
  drawNotices();
}

// leavePage forgets the answer that the reader has seen there.
export function leavePage(page) {
  answers.delete(page);
  drawNotices();
}

function drawNotices() {
  const here = answers.get(location.hash);
  const notice = document.getElementById('notice');
  notice.className = `notice ${here?.tone ?? ''}`;
  show(notice, here && [
    h('span', {}, here.subject && [h('b', {}, userText(here.subject)), ': '], here.text),
    h('button', { class: 'dismiss', 'aria-label': 'Dismiss', onclick: () => dismiss(here) })]);

  // A command that went wrong must not pass unseen because the reader has moved on.
  const missed = [...answers.values()].filter((answer) => answer !== here && answer.tone !== 'good').slice(-maxElsewhere);
  show(document.getElementById('elsewhere'), missed.map(({ subject, page }) =>
    h('a', { class: 'button', href: page || '#' }, 'See the answer for ', userText(subject))));
}
