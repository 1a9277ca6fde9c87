// The browser restores the scroll position before a page has its rows, so each entry of the history keeps its own.
history.scrollRestoration = 'manual';

let restored = false;
let timer;

function save() {
  clearTimeout(timer);
  if (restored) history.replaceState({ top: scrollY }, '');
}

// Browsers limit how often the history may be written.
addEventListener('scroll', () => {
  clearTimeout(timer);
  timer = setTimeout(save, 200);
});
addEventListener('click', ({ target }) => { if (target.closest('a')) save(); });
addEventListener('popstate', () => { restored = false; });

// restorePlace is called after each drawing, and acts on the first of a visit.
export function restorePlace() {
  if (!restored) scrollTo(0, history.state?.top ?? 0);
  restored = true;
}
