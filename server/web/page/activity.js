// What is going on: banners, waiting pods, and recent evictions and refusals.

const OUTCOME_LEVELS = { failed: "bad", "never fits": "bad", evicted: "warn" };

function drawBanners(banners) {
  const banner = ([level, title, text]) =>
    el(`p.banner.${level}`, { "data-key": title }, el("b", {}, title), " ", text);
  patch(byId("banners"), banners.map(banner));
}

function drawTotals({ groups, running, starting, waiting, unqueued }) {
  const parts = [
    counted(groups, "group"),
    `${counted(running, "pod")} running`,
    starting > 0 && `${number(starting)} starting`,
    el("a", { href: "#waiting-title", "data-key": "waiting" }, `${number(waiting)} waiting`),
    unqueued > 0 && `${number(unqueued)} not queued`,
  ];
  patch(byId("totals"), [el("span", {}, parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1))]);
}

function drawWaiting({ pods, more, most, missing }, place) {
  const way =
    place.pods < most
      ? el("button", { type: "button", "data-pods": Math.min(most, Number(place.pods) + 15) }, "Show more")
      : el("span", {}, "Search to find a pod.");
  patch(byId("waiting"), [
    ...pods.map(waitingPod),
    missing && el("li.empty.missing", { "data-key": "missing", tabindex: -1 }, `Pod ${missing} has ended, or never existed.`),
    more > 0 && el("li.more", { "data-key": "more" }, el("span", {}, `${number(more)} more`), way),
    !(pods.length || more || missing) && el("li.empty", {}, place.search ? "No waiting pod matches." : "None."),
  ]);
  for (const row of byId("waiting").querySelectorAll("details")) row.open = row.children.length > 1;
}

function waitingPod(pod) {
  const size = pod.members > 0 && el("span.tag", {}, counted(pod.members, "pod"));
  const summary = el(
    "summary",
    { "data-pod": pod.link },
    el("span.title", {}, el("span.pod", {}, pod.pod), el("span.tag", {}, pod.group), size),
    el("span.text", {}, pod.headline),
  );
  const line = ([label, text], index) => [
    label !== pod.lines[index - 1]?.[0] && el("dt", {}, label),
    el("dd", {}, text),
  ];
  const link = [el("dt", {}, "Link"), el("dd", {}, linkTo("pod", pod.link, {}, pod.link))];
  const explanation = pod.lines.length > 0 && el("dl", {}, pod.lines.flatMap(line), link);
  return el("li", { "data-key": pod.key }, el("details", {}, summary, explanation));
}

function drawEvents(id, events, now) {
  const item = (event) =>
    el(
      "li",
      { "data-key": event.key },
      el(
        "span.title",
        {},
        linkTo("pod", event.link, { class: "pod" }, event.pod),
        event.outcome && el(`span.tag.${OUTCOME_LEVELS[event.outcome] ?? ""}`, {}, event.outcome),
        el("time", {}, `${clockTime(event.time)}, ${ago(now - event.time)}`),
      ),
      el("span.text", {}, event.text),
    );
  patch(byId(id), events.length ? events.map(item) : [el("li.empty", {}, "None.")]);
}

function clockTime(seconds) {
  return new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });
}

function ago(seconds) {
  const unit = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]} ago` : "now";
}
