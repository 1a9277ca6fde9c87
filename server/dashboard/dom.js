// Every string becomes a text node or an attribute's value, so no user's text is ever parsed as markup.

const svgTags = new Set(['svg', 'rect', 'g', 'title']);
const handlers = ['onclick', 'onchange', 'oninput', 'onsubmit'];

export function h(tag, attributes = {}, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? '' : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== false && child != null && child !== ''));
  return node;
}

// show changes only what differs, so that a refresh keeps the focus and the selection.
export function show(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, h('div', {}, children));
  // A node that moves loses the focus.
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

// redraw draws the page again from the figures that it has, after the reader has chosen how to see them.
export const redraw = () => document.dispatchEvent(new Event('redraw'));

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ''}`;

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const identities = new Set(wanted.map(identity));
  const keyed = new Map();
  for (const old of [...parent.childNodes]) {
    if (!identities.has(identity(old))) old.remove();
    else if (old.dataset?.key) keyed.set(identity(old), old);
  }
  wanted.forEach((node, i) => {
    const present = parent.childNodes[i];
    const old = present && identity(present) === identity(node) ? present : keyed.get(identity(node));
    keyed.delete(identity(node));
    if (!old || old !== present) parent.insertBefore(old ?? node, present ?? null);
    if (old) patch(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(old, model) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== model.data) old.data = model.data;
    return;
  }
  // A busy button stays as it was pressed, until its answer has come.
  if (old.ariaBusy) return;
  for (const name of old.getAttributeNames()) {
    if (!model.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of handlers) old[name] = model[name];
  if (old.type === 'checkbox') old.checked = model.checked;
  patchChildren(old, model);
}
