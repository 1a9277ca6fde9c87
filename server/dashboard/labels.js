import { get } from './api.js';
import { reasonField } from './commands.js';
import { commandButton } from './dialog.js';
import { h, show } from './dom.js';
import { link, number, userText, words } from './format.js';

const askEvery = 500;

// labelLinks shows the tenant and tags of an action or a series, each as a link to all that have it.
export function labelLinks({ tenant, tags = [] }, path) {
  if (!tenant && !tags.length) return null;
  return h('ul', { class: 'labels', 'aria-label': 'Tenant and tags' },
    tenant && h('li', {}, h('a', { class: 'badge calm tenant', href: link(path, { tenant }) }, 'tenant ', userText(tenant))),
    tags.map((tag) => h('li', {}, h('a', { class: 'badge plain tag', href: link(path, { tag }) }, userText(tag)))));
}

// bulkCommands offers nothing under a filter that an operation cannot follow, as it would then reach more than the list shows.
export function bulkCommands({ tag, tenant, kind, state, error, key_prefix: prefix }) {
  if (!tag && !tenant) return null;
  if ((tag && tenant) || state || error || prefix) {
    return h('p', { class: 'bulk soft' }, 'To end series too, or to erase, search by only a tag or only a tenant, with or without a kind.');
  }
  const name = tag || tenant;
  const scope = () => [tag ? 'the tag ' : 'the tenant ', h('b', {}, userText(name)), kind ? ` in the kind ${kind}` : ' in any kind'];
  const offer = { target: { [tag ? 'tag' : 'tenant']: name, kind: kind || undefined, wait: '1s' }, subject: name };
  return h('div', { class: 'bulk buttons' },
    commandButton({
      ...offer, command: 'cancel/all', label: 'Cancel all', title: 'Cancel all of', confirm: 'Cancel all',
      explain: ['This cancels every action and ends every series that has ', scope(), '. It cannot be taken back.'],
      fields: () => [
        reasonField(),
        h('label', { class: 'check' }, h('input', { type: 'checkbox', name: 'force' }), 'Also stop those that have fired, by force'),
      ],
      body: (form) => ({ force: form.has('force'), reason: form.get('reason') }),
      follow: (operation, answer) => follow(operation, `Cancelling all of ${name}`, answer),
    }),
    commandButton({
      ...offer, command: 'erase/all', label: 'Erase all', title: 'Erase all of', confirm: 'Erase all',
      explain: ['This erases every key with an action or a series that has ', scope(),
        '. Each key goes whole, with its other actions, its history and its payloads. What is running is stopped. It cannot be taken back.'],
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
  if (!operation.done) answer('bad', `${doing}: the server no longer knows of the operation. Give the command again.`);
  else if (operation.outcomes.too_late) answer('warn', `${doing} is done: ${tally(operation)}. What has fired and not ended can still be stopped: cancel all by force.`);
  else answer('good', `${doing} is done: ${tally(operation) || 'nothing matched'}.`);
}
