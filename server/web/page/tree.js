// The tree: a row for each group, with a bar for each resource.

function drawTree(tree, opened) {
  const filtered = tree.matches !== null;
  const rows = tree.rows.map((row) => groupRow(row, tree.resources, filtered, row.name === opened));
  const absence = filtered ? "No group matches." : "There are no groups yet.";
  const empty = rows.length < 2 && el("li.empty", { "data-key": "empty" }, absence);
  patch(byId("tree"), [...rows, empty]);
  byId("fold").textContent = tree.expanded ? "Collapse all" : "Expand all";
  byId("fold").hidden = filtered;
  patch(byId("pager"), pager(tree));
}

function groupRow(row, resources, filtered, isOpen) {
  const name = row.depth
    ? linkTo("group", row.name, { class: "name", "data-key": "name", "aria-current": isOpen && "true" }, row.label)
    : el("span.name", {}, row.label);
  const fold = { type: "button", "data-toggle": row.name, "aria-expanded": `${row.open}`, "aria-label": `Groups in ${row.label}` };
  const folds = row.depth > 0 && row.children > 0 && !filtered;
  return el(
    `li.row.${row.depth ? "" : "root"}.${row.context ? "context" : ""}`,
    { "data-key": JSON.stringify([row.tree, row.name]), "aria-level": row.depth + 1, style: `--depth: ${row.depth}` },
    el("div.group", {}, el("div", {}, folds && el("button.toggle", fold), name), el("div.facts", {}, facts(row))),
    rowBars(row, resources),
  );
}

function facts(row) {
  return [
    row.depth > 0 && row.children > 0 && el("span", {}, counted(row.children, "group")),
    row.waiting > 0 && el("span.tag.warn", {}, `${number(row.waiting)} waiting`),
    row.gangs.running > 0 && el("span", {}, `${counted(row.gangs.running, "gang")} running`),
    row.gangs.waiting > 0 && el("span.tag.warn", {}, `${counted(row.gangs.waiting, "gang")} waiting`),
    row.gangs.partly_bound > 0 && el("span.tag.bad", {}, `${counted(row.gangs.partly_bound, "gang")} partly bound`),
    ...row.settings.map((setting) => el("span", {}, setting)),
    row.omitted > 0 && el("span", {}, `${counted(row.omitted, "resource")} not shown`),
  ];
}

function rowBars(row, resources) {
  const hasBars = resources.some((resource) => Object.hasOwn(row.bars, resource));
  return el(
    "div.bars",
    {},
    row.problem && el("p.problem", { "data-key": "problem" }, row.problem),
    hasBars && resources.map((resource) => cell(resource, Object.hasOwn(row.bars, resource) && row.bars[resource])),
  );
}

function cell(resource, bar) {
  if (!bar) return el("div.cell.blank", { "data-key": ` ${resource}` });
  return el(
    "div.cell",
    { "data-key": ` ${resource}` },
    el("div.figures", {}, amount(resource, bar), noteOn(bar)),
    track(bar),
    el(
      "div",
      {},
      el("div.limits", {}, limits(bar)),
      bar.uncounted && el("div.note.uncounted", {}, bar.uncounted),
      bar.flavors.map(([name, its]) => flavor(name, its)),
    ),
  );
}

function flavor(name, bar) {
  return el(
    "div.flavor",
    { "data-key": ` ${name}` },
    el("div.figures", {}, amount(name, bar), " ", el("span.limits", {}, limits(bar)), noteOn(bar)),
    track(bar),
  );
}

function amount(name, bar) {
  return el("span.amount", {}, el("b", {}, bar.used || "0"), " ", el("span.resource", {}, name));
}

function noteOn({ note }) {
  return note && el(`span.note.${note.kind}`, {}, note.text);
}

function limits(bar) {
  const all = bar.request ? [...bar.limits, ["request", bar.request]] : bar.limits;
  return all.flatMap((words) => [el("span", {}, words.join(" ")), " "]);
}

function track({ note, lengths }) {
  const span = (kind, from, to) =>
    to > from && el(`i.${kind}`, { "data-key": kind, style: `left: ${100 * from}%; width: ${100 * (to - from)}%` });
  return el(
    "div.bar",
    { "aria-hidden": "true" },
    span("runtime", 0, lengths.runtime),
    note?.kind === "lends" && span("lends", lengths.min - note.length, lengths.min),
    span("used", 0, lengths.used),
    span("uncounted", lengths.used, lengths.used + lengths.uncounted),
    note && lengths.min !== null && span("borrows", lengths.min, lengths.used),
    note?.kind === "over" && span("over", lengths.used - note.length, lengths.used),
    lengths.min > 0 && el("i.min", { "data-key": "min", style: `left: ${100 * lengths.min}%` }),
  );
}

function pager({ offset, page, total, matches }) {
  const found = matches ? `${counted(matches, "group")} found` : "";
  if (total <= page) return [found && el("span", {}, found)];
  const range = `Rows ${number(offset + 1)}–${number(Math.min(offset + page, total))} of ${number(total)}`;
  const button = (text, to) =>
    el("button", { type: "button", "data-offset": to, disabled: to < 0 || to >= total }, text);
  return [
    el("span", {}, found ? `${found}. ${range}` : range),
    button("Previous", offset - page),
    button("Next", offset + page),
  ];
}
