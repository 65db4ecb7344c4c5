// What the reader has asked for, and fetching it again and again.

const PERIOD = 2000;
const LONGEST_PERIOD = 20000;
const TIMEOUT = 15000;
// The server reads a request line of 8,190 bytes at most.
const LONGEST_TOGGLED = 5000;

const address = new URLSearchParams(location.search);
const search = byId("search");
const show = byId("show");
const main = document.querySelector("main");
const place = { expanded: null, toggled: [], offset: 0, pods: 5, explained: null };
let paused = false;
let banners = [];
let updatedAt = null;
let timer, inFlight;

function filters() {
  const query = new URLSearchParams();
  if (search.value) query.set("search", search.value);
  if (show.value !== "all") query.set("show", show.value);
  return query;
}

function viewUrl() {
  const query = filters();
  for (const [name, value] of Object.entries(place)) {
    for (const each of [value ?? []].flat()) query.append(name, each);
  }
  // A proxy may serve the page at its prefix with no slash after it.
  return `${location.origin}${location.pathname.replace(/\/$/, "")}/page-data?${query}`;
}

async function refresh() {
  clearTimeout(timer);
  inFlight?.abort();
  const mine = (inFlight = new AbortController());
  const began = performance.now();
  const deadline = setTimeout(() => mine.abort(), TIMEOUT);
  const view = await fetch(viewUrl(), { signal: mine.signal })
    .then((reply) => (reply.ok ? reply.json() : null))
    .catch(() => null);
  clearTimeout(deadline);
  if (mine !== inFlight) return;
  // Pods wait on the same loop, so a view that is slow to make is asked for less often.
  const period = view ? Math.min(LONGEST_PERIOD, Math.max(PERIOD, 10 * (performance.now() - began))) : PERIOD;
  timer = setTimeout(() => paused || document.hidden || refresh(), period);
  main.classList.toggle("stale", !view);
  if (view) draw(view);
  drawState();
}

function draw(view) {
  updatedAt = new Date();
  banners = view.banners;
  main.hidden = byId("totals").hidden = !view.tree;
  if (!view.tree) return;
  const { groups, running, waiting } = view.totals;
  const totals = `${counted(groups, "group")} · ${counted(running, "pod")} running · `;
  patch(byId("totals"), [new Text(totals), el("a", { href: "#waiting-title" }, `${number(waiting)} waiting`)]);
  place.expanded = view.tree.expanded;
  place.offset = view.tree.offset;
  drawTree(view.tree);
  drawWaiting(view.waiting);
  if (!document.querySelector("details[open]")) place.explained = null;
  drawEvents("evictions", view.evictions, view.now);
  drawEvents("refusals", view.refusals, view.now);
}

function drawState() {
  const since = updatedAt ? `This is as of ${updatedAt.toLocaleTimeString()}.` : "";
  const lost = main.classList.contains("stale");
  drawBanners([
    ...(lost ? [["bad", "Connection lost", `${since} ${paused ? "" : "Trying again."}`]] : []),
    ...(paused && !lost ? [["info", "Paused", since]] : []),
    ...banners,
  ]);
}

function filtersChanged(delay) {
  place.offset = 0;
  clearTimeout(timer);
  inFlight?.abort();
  inFlight = null;
  timer = setTimeout(() => {
    const url = new URL(location);
    url.search = filters();
    history.replaceState(null, "", url);
    refresh();
  }, delay);
}

function toggle(name) {
  const others = place.toggled.filter((each) => each !== name);
  place.toggled = others.length < place.toggled.length ? others : [...others, name];
  const length = () => `${new URLSearchParams(place.toggled.map((each) => ["toggled", each]))}`.length;
  while (length() > LONGEST_TOGGLED) place.toggled.shift();
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const { dataset, id } = button;
  if (id === "pause") {
    paused = !paused;
    button.textContent = paused ? "Resume" : "Pause";
  } else if (id === "fold") {
    Object.assign(place, { expanded: !place.expanded, toggled: [], offset: 0 });
  } else if ("toggle" in dataset) {
    toggle(dataset.toggle);
  } else if ("pods" in dataset) {
    place.pods = Number(dataset.pods);
  } else if ("offset" in dataset) {
    place.offset = Number(dataset.offset);
    scrollTo(0, 0);
  }
  refresh();
});
// An explanation is the dearest thing to make, so one pod is open at a time.
function podToggled({ target }) {
  if (target.open) {
    for (const other of document.querySelectorAll("details")) other.open = other === target;
    place.explained = target.dataset.uid;
    refresh();
  } else if (place.explained === target.dataset.uid) {
    place.explained = null;
  }
}
byId("waiting").addEventListener("toggle", podToggled, { capture: true });
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", () => paused || document.hidden || refresh());
search.addEventListener("input", () => filtersChanged(200));
show.addEventListener("change", () => filtersChanged(0));

search.value = (address.get("search") ?? "").slice(0, search.maxLength);
show.value = address.get("show");
show.value ||= "all";
refresh();
