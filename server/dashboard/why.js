// The server's sentence on why an action has not run, or never did.
import { h } from './dom.js';
import { instant } from './format.js';

const utcTime = /(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z)/;

// sentence shows the times in a text of the server as the rest of the page does, in the chosen zone.
export const sentence = (text) => text.split(utcTime).map((part, i) => (i % 2 ? instant(part) : part));

// A row's state, badges, times and error already say these.
const plainInRow = ['not_due', 'countdown_paused', 'backoff', 'snoozed', 'cancelled', 'failed'];

export const whyInCard = ({ why }) => why && h('p', { class: 'why', 'data-key': 'why' }, sentence(why.text));

export const whyInRow = ({ why }) => why && !plainInRow.includes(why.cause)
  && h('div', { class: 'why soft whole', 'data-key': 'why' }, sentence(why.text));
