// The group that is open.

function drawGroup(group) {
  byId("group").hidden = !group;
  document.title = group ? `${group.label} · fairweir` : "fairweir";
  if (!group) return;
  const above = group.above.flatMap(([name, label]) => [linkTo("group", name, {}, label), new Text(" › ")]);
  patch(byId("group-title"), [...above, new Text(group.label)]);
  patch(byId("group-body"), group.row ? groupParts(group) : [el("p.empty", {}, "There is no such group.")]);
}

function groupParts({ row }) {
  const bars = el("div.part", { "data-key": "now" }, el("div.facts", {}, facts(row)), rowBars(row, Object.keys(row.bars).sort()));
  return [bars];
}
