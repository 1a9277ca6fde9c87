import { get } from './api.js';
import { reasonField } from './commands.js';
import { commandButton } from './dialog.js';
import { h, show } from './dom.js';
import { link, number, userText, words } from './format.js';
import { comesBack } from './standing.js';

const askEvery = 500;
const maxNamed = 5;
const maxSeriesPages = 20;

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
      follow: (operation, answer) => follow(operation, `Cancelling all of ${name}`, answer, (done) => returning({ tag, tenant, kind }, done)),
    }),
    commandButton({
      ...offer, command: 'erase/all', label: 'Erase all', title: 'Erase all of', confirm: 'Erase all',
      explain: ['This erases every action and series that has ', scope(),
        ', and stops those that are running. The history of their keys goes too, with the other actions that are over. ',
        'An action that does not match and is not over is kept, with its payload. It cannot be taken back.'],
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

// returning names the series that a program will bring back after a cancel of all, if there are any.
async function returning(filter, operation) {
  const names = [];
  let cursor;
  try {
    for (let pages = 0; pages < maxSeriesPages && cursor !== '' && names.length <= maxNamed; pages++) {
      const page = await get('v1/series', { ...filter, cursor, limit: 1000 });
      names.push(...page.series.filter((series) => comesBack(series, operation.issued_at)).map(({ kind, key }) => `${kind} ${key}`));
      cursor = page.next_cursor;
    }
  } catch (error) {
    return `It is not known whether a program will bring a series back: ${error.message}`;
  }
  const named = `${names.slice(0, maxNamed).join(', ')}${names.length > maxNamed ? ' and more' : ''}`;
  return names.length > 0 && `A program will bring back the series of ${named}. Seal each on its key's page, or pause it once it is back.`;
}

// follow shows an operation's progress on every page until it is done. The operation itself does not need the page.
async function follow(operation, doing, answer, warn) {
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
  const warnings = [
    operation.outcomes.too_late && 'What has fired and not ended can still be stopped: cancel all by force.',
    await warn?.(operation),
  ].filter(Boolean);
  answer(warnings.length ? 'warn' : 'good', [
    `${doing} is done: ${tally(operation) || 'nothing matched'}.`,
    operation.outcomes.kept && 'The actions that are kept share a key with what was erased, but the erase does not cover them.',
    ...warnings,
  ].filter(Boolean).join(' '));
}
