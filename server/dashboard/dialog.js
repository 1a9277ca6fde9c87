import { post } from './api.js';
import { h, show } from './dom.js';
import { userText } from './format.js';
import { may } from './grant.js';
import { withNext } from './next.js';
import { answerFor, busy } from './notice.js';

const recheckEvery = 2000;
const dialog = document.getElementById('dialog');

// An offer describes a command and its dialog:
//   command, target, body(form, now)   the request; or start(form), to do the work in another way
//   role                               what the command needs of a token, if not "schedule"
//   label, title, subject              the button and the heading
//   about, explain, warning, fields()  the dialog's content, and preview(form, now) for what follows the typing
//   confirm                            the main button's text, or a function of the form that gives it
//   recheck()                          gives the server's time, a newer about, and { text, next } as change if the offer no longer holds
//   answer(result)                     gives [tone, text, next]; or follow(result, answer), for work that goes on
// next is another offer, which the dialog then has a button for.
export const commandButton = (offer) => may(offer.role ?? 'schedule') &&
  h('button', { 'data-key': offer.command, 'data-command': offer.command, 'aria-label': offer.name, onclick: () => ask(offer) }, offer.label);

const backButton = () => h('button', { type: 'button', 'data-key': 'back', onclick: () => dialog.close() }, 'Back');

// What the reader has typed into these goes on to the next offer. A confirmation must be given anew.
const carried = ['payload', 'reason', 'when'];

function carryOver(fields, form) {
  for (const { name, value, defaultValue } of fields) {
    if (carried.includes(name) && value !== defaultValue && form.elements[name]) form.elements[name].value = value;
  }
}

// earlier has the fields of the dialog that led to this one.
export function ask(offer, earlier = []) {
  const subject = offer.subject ?? offer.target?.key;
  const about = h('p', { class: 'subject soft' }, offer.about);
  const preview = h('div', { 'aria-live': 'polite' });
  const problem = h('p', { class: 'notice bad', role: 'alert' });
  const confirm = h('button', { class: 'primary', hidden: !offer.confirm });
  const controls = h('div', {},
    h('p', {}, offer.explain),
    offer.warning && h('p', { class: 'notice warn' }, offer.warning),
    offer.fields?.(), preview, problem,
    h('div', { class: 'buttons' }, backButton(), confirm));
  const form = h('form', { oninput: edit, onsubmit: submit },
    h('h2', { id: 'dialog-title' }, offer.title ?? offer.label, subject && [' ', userText(subject)]),
    offer.about && about,
    controls);
  const asking = () => dialog.open && controls.isConnected;
  let { now } = offer;
  // Once the command is sent, a change may be its own doing.
  let sent = false;

  function draw() {
    const values = new FormData(form);
    show(preview, offer.preview?.(values, now));
    show(confirm, typeof offer.confirm === 'function' ? offer.confirm(values) : offer.confirm);
  }

  function edit() {
    problem.textContent = '';
    draw();
  }

  // The focus goes to the text, so that a key which was meant for the old command cannot give the next one.
  function withdraw({ text, next }) {
    const notice = h('p', { class: 'notice warn', role: 'alert', tabindex: -1 }, text);
    const fields = [...form.elements];
    const typed = form.querySelector('textarea');
    if (typed) typed.readOnly = true;
    controls.replaceWith(h('div', {}, notice, typed?.closest('label'),
      h('div', { class: 'buttons' }, next && h('button', { type: 'button', 'data-next': true, onclick: () => ask(next, fields) }, next.invite), backButton())));
    notice.focus();
  }

  async function holds() {
    if (!offer.recheck) return true;
    const found = await offer.recheck();
    now = found.now;
    if (found.about && !found.change) show(about, found.about);
    if (found.change && asking() && !sent) withdraw(found.change);
    else draw();
    return !found.change;
  }

  function submit(event) {
    event.preventDefault();
    if (!offer.confirm || !asking()) return;
    busy(confirm, async () => {
      const answer = answerFor(subject);
      problem.textContent = '';
      try {
        const values = new FormData(form);
        if (offer.start) {
          offer.start(values);
          dialog.close();
          return;
        }
        if (!await holds()) {
          if (!dialog.open || !form.isConnected) answer('warn', 'Nothing was sent, as the action had changed.');
          return;
        }
        const request = { ...offer.target, ...offer.body?.(values, now) };
        sent = true;
        const result = await post(`v1/${offer.command}`, request);
        const [tone, text, sequel] = offer.answer?.(result) ?? [];
        // After a conflict, what was typed stays, beside an offer for the action as it is now.
        const conflict = result.outcome === 'conflict';
        const next = conflict ? (await offer.recheck()).change?.next : sequel;
        if (asking() && (next || conflict)) withdraw({ text, next });
        else if (asking()) dialog.close();
        if (offer.follow) offer.follow(result, answer);
        else answer(...withNext(result, [tone, text]));
      } catch (error) {
        if (asking()) problem.textContent = error.message;
        else answer('bad', error.message);
      } finally {
        sent = false;
      }
    });
  }

  async function watch() {
    if (!asking()) return;
    if (!confirm.ariaBusy) await holds();
    setTimeout(watch, recheckEvery);
  }

  // Opening it afresh puts the focus on the first field.
  dialog.close();
  dialog.replaceChildren(form);
  carryOver(earlier, form);
  draw();
  dialog.showModal();
  if (offer.recheck) setTimeout(watch, recheckEvery);
}

// askWhenReady shows a dialog while prepare makes the offer. Closing it abandons the work.
export async function askWhenReady(title, prepare) {
  const progress = h('progress', { 'aria-label': title });
  ask({ label: title, explain: progress });
  const wanted = () => dialog.open && progress.isConnected;
  const offer = await prepare(wanted).catch((error) => ({ label: 'Nothing was done', warning: error.message }));
  if (wanted()) ask(offer);
}
