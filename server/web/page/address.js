// The address holds the view, so a link shows the same to the next reader, and Back undoes a step.

const DEFAULTS = { search: "", show: "all", resource: "", expanded: "", offset: "0", pods: "5", group: "", pod: "" };
// The server reads a request line of 8,190 bytes at most.
const LONGEST_TOGGLED = 4000;

// Parameters that are not the page's own, such as a proxy's, are left out.
function currentPlace() {
  const query = new URLSearchParams(location.search);
  const values = Object.entries(DEFAULTS).map(([name, usual]) => [name, query.get(name) || usual]);
  return { ...Object.fromEntries(values), toggled: query.getAll("toggled") };
}

function queryOf(place) {
  const pairs = Object.entries(place).flatMap(([name, value]) => [value].flat().map((each) => [name, `${each}`]));
  return `${new URLSearchParams(pairs.filter(([name, value]) => value !== DEFAULTS[name]))}`;
}

// Steps of one `kind` in a row, such as the letters of a search, make one entry in the history.
function moveTo(changes, kind = null) {
  const url = new URL(location);
  url.search = queryOf({ ...currentPlace(), ...changes });
  url.hash = "";
  if (url.href === location.href) return;
  history[kind && history.state === kind ? "replaceState" : "pushState"](kind, "", url);
}

// Its address has only the group or the pod, which is all that another reader needs. A click keeps the rest of the view.
function linkTo(kind, name, attributes, ...children) {
  return el("a", { href: `?${queryOf({ [kind]: name })}`, [`data-${kind}`]: name, ...attributes }, ...children);
}

function withToggled(name) {
  const { toggled } = currentPlace();
  const names = toggled.includes(name) ? toggled.filter((each) => each !== name) : [...toggled, name];
  while (queryOf({ toggled: names }).length > LONGEST_TOGGLED) names.shift();
  return names;
}
