import { get } from './api.js';
import { commandButton } from './dialog.js';
import { h, show } from './dom.js';
import { link, number, userText, words } from './format.js';
import { may, reaches } from './grant.js';

const askEvery = 500;

// labelLinks shows the tenant and tags of an action or a series, each as a link to all that have it.
export function labelLinks({ tenant, tags = [] }, path) {
  if (!tenant && !tags.length) return null;
  return h('ul', { class: 'labels', 'aria-label': 'Tenant and tags' },
    tenant && h('li', {}, h('a', { class: 'badge calm tenant', href: link(path, { tenant }) }, 'tenant ', userText(tenant))),
    tags.map((tag) => h('li', {}, h('a', { class: 'badge plain tag', href: link(path, { tag }) }, userText(tag)))));
}

// labelCommands offers nothing under a filter that an erase cannot follow, as it would reach more than the list shows.
export function labelCommands({ tag, tenant, kind, ...others }, otherButton) {
  if (!tag && !tenant) return null;
  if ((tag && tenant) || Object.values(others).some(Boolean)) {
    return may('admin')
      && h('p', { class: 'bulk soft' }, 'To erase, search by only a tag or only a tenant, with or without a kind.');
  }
  const name = tag || tenant;
  const scope = () => [tag ? 'the tag ' : 'the tenant ', h('b', {}, userText(name)), kind ? ` in the kind ${kind}` : ' in any kind'];
  return h('div', { class: 'bulk buttons' },
    otherButton?.({ tag, tenant, kind }),
    reaches(kind) && commandButton({
      command: 'erase/all', label: 'Erase all', title: 'Erase all of', confirm: 'Erase all', subject: name, role: 'admin',
      target: { [tag ? 'tag' : 'tenant']: name, kind: kind || undefined, wait: '1s' },
      explain: ['This erases every action and series that has ', scope(),
        ', and stops those that are running. The history of their keys goes too, with the other actions that are over. ',
        'An action that does not match and is not over is spared, with its payload. It cannot be taken back.'],
      fields: () => h('label', {}, `To confirm, type the ${tag ? 'tag' : 'tenant'}`,
        h('input', { name: 'name', required: true, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' })),
      body(form) {
        if (form.get('name') !== name) throw new Error(`That is not the ${tag ? 'tag' : 'tenant'}. Nothing was erased.`);
        return {};
      },
      follow: (operation, answer) => follow(operation, `Erasing all of ${name}`, answer),
    }));
}

const tally = ({ outcomes }) => Object.entries(outcomes).map(([outcome, count]) => `${number(count)} ${words(outcome)}`).join(', ');

// follow shows an operation's progress on every page until it is done. The operation itself does not need the page.
async function follow(operation, doing, answer) {
  const line = h('p', { class: 'notice calm' });
  document.getElementById('progress').append(line);
  for (let trouble; !operation.done;) {
    show(line, h('progress', { 'aria-hidden': 'true' }), ' ', userText(doing), `: ${tally(operation) || 'none'} so far. `, trouble ?? 'It goes on if you leave.');
    await new Promise((resolve) => { setTimeout(resolve, askEvery); });
    try {
      operation = await get('v1/operation', { id: operation.id });
      trouble = undefined;
    } catch (error) {
      trouble = error.message;
      if (error.code === 'not_found') break;
    }
  }
  line.remove();
  if (!operation.done) {
    answer('bad', `${doing}: the server no longer knows of the operation. Give the command again.`);
    return;
  }
  const { too_late: tooLate, spared } = operation.outcomes;
  answer(tally(operation) && !tooLate ? 'good' : 'warn', [
    `${doing} is done: ${tally(operation) || 'nothing matched'}.`,
    spared && 'The actions that are kept share a key with what was erased, but the erase does not cover them.',
    tooLate && 'What was too late had not ended. Erase again once it has.',
  ].filter(Boolean).join(' '));
}
