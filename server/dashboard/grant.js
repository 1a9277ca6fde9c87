// What the reader's token may do. The server judges every command; this only keeps the page from offering what it would refuse.
import { h } from './dom.js';

// It is undefined for a reader who may do everything.
let caller;

export function setCaller(stats) {
  caller = stats.caller;
}

export const may = (role) => !caller || caller.roles.includes(role);

// With no kind, reaches asks about all kinds at once.
export const reaches = (kind) => !caller?.kinds || caller.kinds.includes(kind);

// grantNote says why buttons or kinds are missing.
export function grantNote() {
  const limits = [
    !may('schedule') && 'can only read',
    !reaches() && `sees only ${caller.kinds.length === 1 ? 'the kind' : 'the kinds'} ${caller.kinds.join(', ')}`,
    may('schedule') && !may('admin') && 'cannot erase or pause a kind, which takes the role admin',
  ].filter(Boolean);
  return limits.length > 0 && h('p', { class: 'grant soft', 'data-key': 'grant' },
    `The token "${caller.token}" ${limits.join(', and ')}.`);
}
