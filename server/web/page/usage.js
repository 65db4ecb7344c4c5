// A group's usage: a plot for each resource, with a column for each day, and the same figures as a table.

function usagePart({ days, plots, omitted, gaps }) {
  return el(
    "div.part",
    { "data-key": "usage" },
    el("h3", {}, "Usage", " ", el("span.resource", {}, `by day in UTC, the last ${days.length} days`)),
    plots.length ? el("div.plots", {}, plots.map((each) => plot(each, days))) : el("p.remark", {}, "Nothing was used."),
    omitted > 0 && el("p.remark", {}, `${counted(omitted, "resource")} not shown.`),
    gaps.map((gap) => el("p.remark", {}, `${gap[0].toUpperCase()}${gap.slice(1)}.`)),
  );
}

function plot({ resource, unit, hours }, days) {
  const top = roundedUp(Math.max(...hours.map(([owned, borrowed]) => owned + borrowed)));
  const [owned, borrowed] = [0, 1].map((part) => hoursText(hours.reduce((sum, day) => sum + day[part], 0)));
  const block = (kind, amount) => el(`i.${kind}`, { style: `height: ${(100 * amount) / top}%` });
  const column = (day) => el("span.day", {}, block("used", day[0]), block("borrows", day[1]));
  const row = (day, index) =>
    day.some(Boolean) &&
    el("tr", {}, el("th", { scope: "row" }, dayText(days[index])), day.map((each) => el("td", {}, hoursText(each))));
  return el(
    "figure.plot",
    { "data-key": ` ${resource}` },
    el("figcaption", {}, el("b", {}, resource), " ", el("span.resource", {}, unit)),
    el("ul.legend", {}, el("li.used", {}, `${owned} owned`), el("li.borrows", {}, `${borrowed} borrowed`)),
    el(
      "div.chart",
      { "aria-hidden": "true" },
      el("div.scale", {}, el("span", {}, top.toLocaleString("en", { maximumSignificantDigits: 2 })), el("span", {}, "0")),
      el("div.days", {}, hours.map(column)),
      el("div.dates", {}, el("span", {}, dayText(days[0])), el("span", {}, "today")),
    ),
    el("details", {}, el("summary", {}, "By day"), table("daily", ["Day", "Owned", "Borrowed"], hours.map(row).reverse())),
  );
}

// The end of a scale: 1,234 becomes 1,500.
function roundedUp(hours) {
  const least = Math.max(hours, 0.01);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= least * (1 - 1e-9));
}

function hoursText(hours) {
  if (hours > 0 && hours < 0.005) return "<0.01";
  return hours.toLocaleString("en", { maximumFractionDigits: hours < 100 ? 2 : 0 });
}

function dayText(day) {
  return new Date(day).toLocaleDateString("en", { month: "short", day: "numeric", timeZone: "UTC" });
}
