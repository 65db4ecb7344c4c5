// Where the keyboard's focus goes when the page changes under it.

const FOCUSABLE = "a[href], button:enabled, select, summary, [tabindex]";

const focusable = (within) => [...within.querySelectorAll(FOCUSABLE)].filter((each) => each.getClientRects().length);

// Run `change`. If that takes the focused element away, its place in its section gets the focus.
function keepingFocus(change) {
  const focused = document.activeElement;
  const section = focused?.closest("section");
  const index = section ? focusable(section).indexOf(focused) : -1;
  change();
  if (index < 0) return;
  const left = focusable(section);
  const next = left.includes(focused) ? focused : (left[index] ?? left.at(-1) ?? byId("groups-title"));
  if (next !== document.activeElement) next.focus({ preventScroll: true });
}

// `part` is what should come into view, if that is more than the element.
function bringFocusTo(element, part = element) {
  element?.focus({ preventScroll: true });
  part?.scrollIntoView({ block: "nearest" });
}

// The banners stay at the top of the window, and nothing may be scrolled to under them.
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 8}px`;
}).observe(byId("banners"));
