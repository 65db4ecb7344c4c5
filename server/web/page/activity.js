// What is going on: banners, waiting pods, and recent evictions and refusals.

const OUTCOME_LEVELS = { failed: "bad", "never fits": "bad", evicted: "warn" };

function drawBanners(banners) {
  const banner = ([level, title, text]) =>
    el(`p.banner.${level}`, { "data-key": title }, el("b", {}, title), " ", text);
  patch(byId("banners"), banners.map(banner));
}

function drawWaiting({ total, pods, most }) {
  const rest = total - pods.length;
  const more =
    pods.length < most
      ? el("button", { type: "button", "data-pods": Math.min(most, pods.length + 15) }, "Show more")
      : el("span", {}, "Search to find a pod.");
  patch(byId("waiting"), [
    ...pods.map(waitingPod),
    rest > 0 && el("li.more", { "data-key": " more" }, el("span", {}, `${number(rest)} more`), more),
    !total && el("li.empty", {}, "None."),
  ]);
}

function waitingPod(pod) {
  const size = pod.members > 0 && el("span.tag", {}, counted(pod.members, "pod"));
  const summary = el(
    "summary",
    {},
    el("span.title", {}, el("span.pod", {}, pod.pod), el("span.tag", {}, pod.group), size),
    el("span.text", {}, pod.headline),
  );
  const line = ([label, text], index) => [
    label !== pod.lines[index - 1]?.[0] && el("dt", {}, label),
    el("dd", {}, text),
  ];
  const explanation = pod.lines.length > 0 && el("dl", {}, pod.lines.flatMap(line));
  return el("li", { "data-key": `pod ${pod.key}` }, el("details", { "data-uid": pod.key }, summary, explanation));
}

function drawEvents(id, events, now) {
  const item = (event) =>
    el(
      "li",
      { "data-key": event.key },
      el(
        "span.title",
        {},
        el("span.pod", {}, event.pod),
        event.outcome && el(`span.tag.${OUTCOME_LEVELS[event.outcome] ?? ""}`, {}, event.outcome),
        el("time", { title: new Date(event.time * 1000).toLocaleString() }, ago(now - event.time)),
      ),
      el("span.text", {}, event.text),
    );
  patch(byId(id), events.length ? events.map(item) : [el("li.empty", {}, "None.")]);
}

function ago(seconds) {
  const unit = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([length]) => seconds >= length);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]} ago` : "now";
}
