// The group that is open: its share now, its queue and its usage.

function drawGroup(group) {
  byId("group").hidden = !group;
  document.title = group ? `${group.label} · fairweir` : "fairweir";
  if (!group) return;
  const above = group.above.flatMap(([name, label]) => [linkTo("group", name, {}, label), new Text(" › ")]);
  patch(byId("group-title"), [...above, new Text(group.label)]);
  patch(byId("group-body"), [
    group.row ? sharePart(group.row, group.budgets) : el("p.empty", {}, "There is no such group."),
    group.row && queuePart(group.queue, group.below),
    (group.row || group.usage.plots.length > 0) && usagePart(group.usage),
  ]);
}

function sharePart(row, budgets) {
  const bars = rowBars(row, Object.keys(row.bars).sort());
  const budget = ([resource, words]) => el("p.remark", { "data-key": ` ${resource}` }, el("b", {}, resource), ` ${words}.`);
  return el("div.part", { "data-key": "share" }, el("div.facts", {}, facts(row)), bars, budgets.map(budget));
}

function queuePart({ jobs, more, notes }, below) {
  const headings = ["Place", "Workload", "Needs", "Why it waits", "Expected start"];
  const child = ([name, pods]) => [" ", linkTo("group", name, {}, name), ` (${counted(pods, "pod")})`];
  return el(
    "div.part",
    { "data-key": "queue" },
    el("h3", {}, "Queue"),
    jobs.length > 0 && table("queue", headings, jobs.map(jobRow)),
    jobs.length + below.first.length === 0 && el("p.remark", {}, "Nothing waits."),
    more > 0 && el("p.remark", {}, `Not listed: ${counted(more, "more workload")}.`),
    notes.map((note) => el("p.remark", {}, `A start is ${note}.`)),
    below.first.length > 0 &&
      el(
        "p.remark",
        { "data-key": "below" },
        "Waiting in the groups below:",
        below.first.flatMap((each, index) => [index > 0 && ",", ...child(each)]),
        below.more > 0 ? `, and ${number(below.more)} more.` : ".",
      ),
  );
}

function jobRow(job) {
  const need = ([amount, name]) => [el("span.need", {}, amount, " ", el("span.resource", {}, name)), " "];
  const kind = job.kind === "Pod" ? job.kind : `${job.kind}, ${counted(job.pods, "pod")}`;
  return el(
    "tr",
    { "data-key": job.key },
    el("td.place", {}, job.place ? number(job.place) : "–"),
    el("th.job", { scope: "row" }, linkTo("pod", job.link, {}, job.name), " ", el("span.text", {}, kind)),
    el("td.needs", {}, job.needs.length ? job.needs.flatMap(need) : "nothing"),
    el("td.why", {}, job.blocker),
    el("td.start", {}, job.start),
  );
}
