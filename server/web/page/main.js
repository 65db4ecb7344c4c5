// Fetching the view again and again, and what the reader's keys and clicks do.

const PERIOD = 2000;
const LONGEST_PERIOD = 20000;
const TIMEOUT = 15000;
const BY_RESOURCE = ["borrows", "lends", "over"];

const search = byId("search");
const show = byId("show");
const resource = byId("resource");
const main = document.querySelector("main");
let paused = false;
let shown = { banners: [] };
let failure = null;
let updatedAt = null;
let timer, inFlight, onceDrawn;

async function fetchView(signal) {
  // A proxy may serve the page at its prefix with no slash after it.
  const url = `${location.origin}${location.pathname.replace(/\/$/, "")}/page-data?${queryOf(currentPlace())}`;
  const reply = await fetch(url, { signal });
  if (reply.status === 400) return { refusal: await reply.text() };
  return reply.ok ? { view: await reply.json() } : {};
}

async function refresh() {
  clearTimeout(timer);
  inFlight?.abort();
  const mine = (inFlight = new AbortController());
  const began = performance.now();
  const deadline = setTimeout(() => mine.abort(), TIMEOUT);
  const { view, refusal } = await fetchView(mine.signal).catch(() => ({}));
  clearTimeout(deadline);
  if (mine !== inFlight) return;
  // Pods wait on the same loop, so a view that is slow to make is asked for less often.
  const period = view ? Math.min(LONGEST_PERIOD, Math.max(PERIOD, 10 * (performance.now() - began))) : PERIOD;
  if (!refusal) timer = setTimeout(() => paused || document.hidden || refresh(), period);
  failure = view ? null : { refusal };
  main.classList.toggle("stale", !view);
  if (view) keepingFocus(() => draw(view));
  drawState();
  if (view?.tree) onceDrawn?.();
  onceDrawn = null;
}

function draw(view) {
  shown = view;
  updatedAt = new Date();
  main.hidden = byId("totals").hidden = !view.tree;
  if (!view.tree) return;
  drawTotals(view.totals);
  drawResources();
  drawGroup(view.group);
  drawTree(view.tree, currentPlace().group);
  drawWaiting(view.waiting, currentPlace());
  drawEvents("evictions", view.evictions, view.now);
  drawEvents("refusals", view.refusals, view.now);
}

function drawState() {
  const since = updatedAt ? `This is as of ${updatedAt.toLocaleTimeString()}.` : "";
  const way = () => el("a", { href: "?" }, "Start again");
  drawBanners([
    ...(failure?.refusal ? [["bad", "Bad address", [failure.refusal, way()]]] : []),
    ...(failure && !failure.refusal ? [["bad", "Connection lost", `${since} ${paused ? "" : "Trying again."}`]] : []),
    ...(paused && !failure ? [["info", "Paused", since]] : []),
    ...shown.banners,
  ]);
}

function drawResources() {
  const place = currentPlace();
  const names = new Set(["", ...(shown.tree?.choices ?? []), place.resource]);
  const option = (name) => el("option", { value: name, "data-key": ` ${name}` }, name || "any resource");
  patch(resource, [...names].map(option));
  if (resource.value !== place.resource) resource.value = place.resource;
  resource.hidden = !BY_RESOURCE.includes(place.show);
}

// `then` moves the focus, once the new view has been drawn.
function go(changes, { kind, then } = {}) {
  // What has been typed and not yet searched for comes along.
  moveTo({ search: search.value, ...changes }, kind);
  onceDrawn = then;
  refresh();
}

function focusOpenPod() {
  const row = document.querySelector("#waiting details[open], #waiting .missing");
  bringFocusTo(row?.querySelector("summary") ?? row, row);
}

function closeGroup() {
  const link = byId("tree").querySelector("[aria-current]");
  go({ group: "" }, { then: () => bringFocusTo(link?.isConnected ? link : byId("groups-title")) });
}

function press({ dataset, id }) {
  if (id === "pause") {
    paused = !paused;
    byId("pause").textContent = paused ? "Resume" : "Pause";
    refresh();
  } else if (id === "close") {
    closeGroup();
  } else if (id === "fold") {
    go({ expanded: !shown.tree.expanded, toggled: [], offset: 0 });
  } else if ("toggle" in dataset) {
    go({ expanded: shown.tree.expanded, toggled: withToggled(dataset.toggle) });
  } else if ("pods" in dataset) {
    const known = new Set(byId("waiting").querySelectorAll("summary"));
    const firstNew = () => [...byId("waiting").querySelectorAll("summary")].find((each) => !known.has(each));
    go({ pods: dataset.pods }, { then: () => bringFocusTo(firstNew()) });
  } else if ("offset" in dataset) {
    const then = () => bringFocusTo(byId("tree").querySelector("a"), byId("groups-title"));
    go({ expanded: shown.tree.expanded, offset: dataset.offset }, { then });
  }
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, [data-pod], [data-group]");
  if (!target) return;
  if (target.matches("button")) return press(target);
  if (target.matches("a") && (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) return;
  event.preventDefault();
  const { group, pod } = target.dataset;
  // A whole explanation is the dearest thing to make, so one pod is open at a time.
  if (target.matches("summary") && target.parentElement.open) go({ pod: "" });
  else if (pod) go({ pod }, { then: focusOpenPod });
  else go({ group }, { then: () => bringFocusTo(byId("group-title")) });
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape" && event.target.closest("#group")) {
    closeGroup();
  }
});
document.addEventListener("visibilitychange", () => paused || document.hidden || refresh());
search.addEventListener("input", () => {
  clearTimeout(timer);
  inFlight?.abort();
  inFlight = null;
  timer = setTimeout(() => go({ offset: 0 }, { kind: "search" }), 200);
});
show.addEventListener("change", () => {
  // Nearly every group has idle cpu, so the question is first asked of a device.
  const usual = show.value === "over" ? "" : (shown.tree?.choices[0] ?? "");
  const chosen = BY_RESOURCE.includes(show.value) ? resource.value || usual : "";
  go({ show: show.value, resource: chosen, offset: 0 }, { kind: "show" });
});
resource.addEventListener("change", () => go({ resource: resource.value, offset: 0 }, { kind: "resource" }));

function followAddress() {
  const place = currentPlace();
  search.value = place.search;
  show.value = place.show;
  refresh();
}
addEventListener("popstate", followAddress);
onceDrawn = currentPlace().group ? null : focusOpenPod;
followAddress();
