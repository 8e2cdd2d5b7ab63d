// The adaptive rules: the history of each one's limit, summed over the chosen replicas, and the routes and plans that it sheds.

const shownGroups = 8; // pairs of a route and a plan

function showShedding(rules) {
  $("#shedding").hidden = !rules.length;
  showList($("#shedding ul"), $("#shedding-row"), rules, (rule) => rule.rule, fillShedding);
}

function fillShedding(row, rule) {
  const limit = rule.limit_by_second.at(-1);
  setText($(".name", row), rule.rule);
  $(".tag", row).className = `tag ${!rule.cause ? "good" : rule.shadow ? "shadow" : "bad"}`;
  setText($(".tag", row), !rule.cause ? "no overload" : rule.shadow ? "would shed" : "shedding");
  setText($(".cause", row), rule.cause ? `Limits ${(rule.routes ?? []).join(", ")} · cause: ${rule.cause}` : "");
  const replicas = shownReplicas().length;
  const where = replicas > 1 ? `, on ${rule.limited_replicas} of ${replicas} replicas` : "";
  setText($("figcaption b", row), limit ? `limit now ${whole(limit)}${where}` : "no limit now");
  setText($(".scale", row), plotLimit($("svg", row), rule.limit_by_second));
  showShedGroups($("table", row), rule);
}

// plotLimit draws a step for each second that had a limit, and returns the range in words.
function plotLimit(svg, limits) {
  const set = limits.filter(Boolean);
  const [least, most] = [Math.min(...set), Math.max(...set)];
  const step = (limit, i) => (limit ? `${limits[i - 1] ? "V" : `M${i} `}${100 - (92 * limit) / most}h1` : "");
  $("path", svg).setAttribute("d", limits.map(step).join(""));
  const range = !set.length ? "none in 5 min" : least === most ? `steady at ${whole(most)}` : `from ${whole(least)} to ${whole(most)}`;
  svg.setAttribute("aria-label", `Limit: ${range}`);
  return range;
}

function showShedGroups(table, { shed, shed_other: other = 0, shadow }) {
  const rows = shed.slice(0, shownGroups).map(({ route, plan, requests }) => [route || "(no route)", plan || "(no plan)", whole(requests)]);
  const rest = other + sum(shed.slice(shownGroups).map((group) => group.requests));
  if (rest) rows.push(["(others)", "", whole(rest)]);
  table.hidden = !rows.length;
  setText($("th:last-child", table), shadow ? "Would shed, 5 min" : "Shed, 5 min");
  if (!changed(table, rows)) return;
  table.tBodies[0].replaceChildren(...rows.map((cells) => {
    const row = element("tr", "", "");
    row.append(...cells.map((text) => element("td", "", text)));
    return row;
  }));
}
