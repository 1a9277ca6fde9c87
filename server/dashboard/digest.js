// The items of a digest, each of which can be withdrawn until the digest starts.
import { elementsOf } from './api.js';
import { hasFired, reasonField } from './commands.js';
import { commandButton } from './dialog.js';
import { h } from './dom.js';
import { payloadBox, userText } from './format.js';

export function itemList(action, now) {
  const payloads = action.payload ? elementsOf(action.payload) : [];
  const item = (id, i) => h('li', { 'data-key': `item ${id}` },
    h('div', { class: 'item-head' },
      h('span', { class: 'mono' }, userText(id)),
      action.state === 'waiting' && commandButton(withdrawOffer(action, id, hasFired(action, now)))),
    payloadBox({ payload: payloads[i] }));
  return [
    action.encrypted && payloadBox(action),
    h('h3', {}, 'Items'),
    h('ol', { class: 'items' }, action.item_ids.map(item)),
  ];
}

const withdrawOffer = ({ kind, key }, item, fired) => ({
  target: { kind, key, item }, command: 'cancel', label: 'Withdraw', name: `Withdraw ${item}`,
  title: 'Withdraw an item of', confirm: fired ? 'Withdraw by force' : 'Withdraw the item',
  about: ['The item ', userText(item), '.'],
  explain: [
    fired && 'The fire time of the digest has passed, so this takes force. ',
    'No handler gets the item. A digest that is left with no item is cancelled.',
  ],
  fields: reasonField,
  body: (form) => ({ force: fired, reason: form.get('reason') }),
  answer: ({ outcome }) => ({
    cancelled: ['good', 'Withdrawn. No handler gets the item.'],
    too_late: ['warn', 'Too late: the fire time of the digest has passed, and the item is still in it.'],
    registered: ['warn', 'No digest has this item any more. The cancel is remembered.'],
  })[outcome] ?? ['warn', 'Too late: the digest had started with the item in it.'],
});
