import { post } from './api.js';
import { h } from './dom.js';
import { userText } from './format.js';
import { answerFor } from './notice.js';

export function announce(tone, text) {
  answerFor('')(tone, text);
}

// commandButton opens a dialog that sends the offer's command to its target, and announces the answer or has the offer follow it.
export const commandButton = (offer) =>
  h('button', { 'data-key': offer.command, 'data-command': offer.command, 'aria-label': offer.name, onclick: () => ask(offer) }, offer.label);

function ask(offer) {
  const dialog = document.getElementById('dialog');
  const problem = h('p', { class: 'notice bad', role: 'alert' });
  let sending = false;
  async function submit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    try {
      const result = await post(`v1/${offer.command}`, { ...offer.target, ...offer.body?.(new FormData(event.target)) });
      dialog.close();
      if (offer.follow) offer.follow(result);
      else announce(...offer.answer(result));
    } catch (error) {
      if (problem.isConnected && dialog.open) problem.textContent = error.message;
      else announce('bad', error.message);
    } finally {
      sending = false;
    }
  }
  dialog.replaceChildren(h('form', { onsubmit: submit },
    h('h2', { id: 'dialog-title' }, `${offer.title ?? offer.label} `, userText(offer.subject ?? offer.target.key)),
    h('p', {}, offer.explain),
    offer.fields?.(),
    problem,
    h('div', { class: 'buttons' },
      h('button', { type: 'button', onclick: () => dialog.close() }, 'Back'),
      h('button', { class: 'primary' }, offer.confirm))));
  dialog.showModal();
}
