// Showing api/state and api/fleet, once a second.

let roamed = false; // a load balancer has sent the page to several processes
let paused = false;
const replaced = new Set(); // the processes that have answered, and then another has

const processOf = (state) => `${state.replica} ${state.started}`;

const ageOf = (state) => Math.floor((Date.parse(state.now) - Date.parse(state.started)) / 1000);

function showState(state) {
  if (latest && processOf(state) !== processOf(latest)) {
    // A restart moves on to another process. Only a balancer goes back, or to one that was running.
    if (replaced.has(processOf(state)) || Date.parse(state.started) < Date.parse(latest.now)) roamed = true;
    replaced.add(processOf(latest));
  }
  latest = state;
  skew = Date.parse(state.now) - Date.now();
  document.title = `${state.shared?.degraded ? "Degraded · " : ""}Sluice · ${state.replica}`;
  setText($("#replica"), state.replica);
  setText($("#uptime"), `· up ${lasting(ageOf(state))}`);
  $("#degraded").hidden = !state.shared?.degraded;
  showForm();
  showRuleForm();
}

// showFleet shows the traffic of the chosen replicas, with the settings that this replica has for each rule.
function showFleet() {
  const denied = fleet.denied.refused ? [fleet.denied] : [];
  const rules = [...fleet.rules.map((rule) => ({ ...ruleNamed(rule.name), ...rule })), ...denied];
  $("#roaming").hidden = !roamed || (fleet.shared && !fleet.problem);
  showHealth(rules);
  showList($("#rules ul"), $("#rule-row"), rules, (rule) => rule.name, fillRule);
  showShedding(fleet.shedding);
  showClients();
  showReplicas();
}

function showTile(name, tone, value, note) {
  const tile = $(`#tile-${name}`);
  tile.className = tone;
  setText(tile.children[1], value);
  setText(tile.children[2], note);
}

function showStoreTile(replicas) {
  const total = (count) => sum(replicas.map((replica) => count(replica.shared)));
  const gained = (field) => sum(replicas.map((replica) => replica.shared[field] - earlier(replica).shared[field]));
  const [calls, seconds] = gained("calls") ? [gained("calls"), gained("call_seconds")] : [total((s) => s.calls), total((s) => s.call_seconds)];
  const latency = calls ? `${brief((1000 * seconds) / calls)} ms a call` : "no calls yet";
  const degraded = total((s) => Number(s.degraded));
  const where = replicas.length > 1 ? ` on ${degraded} of ${replicas.length}` : "";
  const [tone, status] = degraded ? ["bad", `Degraded${where}`] : gained("errors") ? ["mild", "Some errors"] : calls ? ["good", "Healthy"] : ["", "Unused"];
  showTile("store", tone, status, `shared · ${latency} · ${counted(total((s) => s.errors), "error")}`);
}

function showHealth(rules) {
  const replicas = shownReplicas();
  if (latest.shared) showStoreTile(replicas.filter((replica) => replica.shared));
  else showTile("store", "", "In memory", "not shared with other replicas");

  const enforced = rules.filter((rule) => !rule.shadow);
  const allowed = sum(enforced.map((rule) => rule.allowed_per_second));
  const refused = sum(enforced.map((rule) => rule.refused_per_second));
  const worst = enforced.reduce((a, b) => (b.refused_per_second > a.refused_per_second ? b : a), enforced[0]);
  showTile("allowed", "", `${brief(allowed)}/s`, `decisions of all rules, last ${rateSeconds}s`);
  showTile("refused", refused ? "bad" : "", `${brief(refused)}/s`, refused ? `most by ${worst.name ? `rule ${worst.name}` : "the deny list"}` : `none in the last ${rateSeconds}s`);

  const [bytes, keys, evictions] = ["bytes", "keys", "evictions"].map((field) => sum(replicas.map((replica) => replica.memory[field])));
  const evicting = replicas.some((replica) => replica.memory.evictions > earlier(replica).memory.evictions);
  showTile("memory", evicting ? "mild" : "", sizeOf(bytes), `${counted(keys, "key")} · ${counted(evictions, "eviction")}`);
}

// adaptiveLines says what an adaptive limit has found, and what it has shed.
function adaptiveLines({ adaptive, priority: ranked }) {
  if (!adaptive) return [];
  const { keys, limit, baseline_seconds: baseline } = adaptive;
  const shed = Object.entries(adaptive.shed ?? {}).sort(([a], [b]) => b - a).map(([priority, n]) => `${whole(n)} at priority ${priority}`);
  if (adaptive.shed_other) shed.push(`${whole(adaptive.shed_other)} at others`);
  const latency = baseline < 1 ? `${brief(1000 * baseline)} ms` : `${brief(baseline)} s`;
  return [
    `${limit ? `limit now ${whole(limit)}` : "no limit now"}${keys > 1 ? ` over ${counted(keys, "key")}` : ""} · ${baseline ? `baseline ${latency}` : "no baseline yet"}`,
    ...(ranked && shed.length ? [`shed ${shed.join(", ")}`] : []),
  ];
}

function fillRule(row, rule) {
  row.classList.toggle("in-shadow", Boolean(rule.shadow));
  setText($(".name", row), rule.name || "Deny list");
  const failing = latest.shared && rule.on_store_error && !rule.local && !rule.adaptive && (rule.on_store_error !== "local" || latest.shared.degraded);
  const tags = [rule.shadow && "shadow", (rule.local || rule.adaptive) && latest.shared && "local", failing && `fails ${rule.on_store_error}`, fleet.replicas.length > 1 && rule.shedding_replicas && `shedding on ${rule.shedding_replicas}`].filter(Boolean);
  if (changed($(".tags", row), tags)) $(".tags", row).replaceChildren(...tags.map((tag) => element("span", tag === "shadow" ? "tag shadow" : "tag", tag)));
  setText($(".limit", row), rule.name ? rule.limit : "refused before any rule");
  const override = wholeRuleLimit(rule.name);
  row.classList.toggle("overridden", Boolean(override));
  setText($(".override", row), override ? `Overridden: ${override.limit}` : "");
  const settings = [
    rule.name && !rule.parts && `not in force on ${latest.replica}`,
    rule.key && (rule.parts.length ? `by ${rule.key}` : "for everyone together"),
    [...(rule.routes ?? []), ...(rule.events ?? [])].join(", "),
    rule.except && `except ${rule.except.join(", ")}`,
    ...["wait", "timeout", "ban", "ban_max", "advance"].map((field) => rule[field] && `${field.replace("_", " ")} ${trimmed(rule[field])}`),
    rule.limit_for && "a function may choose the limit",
    rule.priority && "with priorities",
    rule.fair_by && `fair by ${rule.fair_by}`,
  ];
  const plans = Object.entries(rule.plans ?? {}).map(([plan, limit]) => `plan ${plan}: ${limit}`);
  const adaptive = adaptiveLines(rule).map((line) => (fleet.replicas.length > 1 ? `on ${latest.replica}: ${line}` : line));
  setText($(".details", row), [settings.filter(Boolean).join(" · "), ...plans, ...adaptive].join("\n"));

  for (const [result, word] of [["allowed", "allowed"], ["refused", rule.shadow ? "would refuse" : "refused"]]) {
    const [figure, now] = [$(`b.${result}`, row), rule[`${result}_per_second`]];
    figure.classList.toggle("none", !now);
    figure.title = `${whole(rule[result])} since ${shownReplicas().length > 1 ? "the replicas" : "the replica"} started`;
    setText(figure, `${brief(now)}/s ${word}`);
  }
  $("b.allowed", row).hidden = !rule.name;
  const peak = plot($("svg", row), rule, ageOf(latest));
  $("svg", row).setAttribute("aria-label", `${whole(sum(rule.allowed_by_second))} allowed and ${whole(sum(rule.refused_by_second))} refused in 5 minutes`);
  setText($(".scale", row), peak ? `peak ${brief(peak)}/s` : "no traffic");
  setText($(".queue", row), [rule.slots && `${counted(rule.slots, "slot")} in use`, rule.waiting && `${whole(rule.waiting)} queued`].filter(Boolean).join(" · "));
}

async function refreshFleet() {
  if (!(await loadFleet())) return;
  showFleet();
  setText($("#live"), `Updated ${clock(Date.now())}`);
}

async function refresh() {
  const started = performance.now();
  let failure = null;
  try {
    showState(await api("state"));
    await Promise.all([refreshFleet(), refreshKey(), refreshLists()]);
    dropStaleMessages(started);
  } catch (error) {
    failure = error;
    setText($("#offline"), `The figures are out of date: ${error.message}. Trying again.`);
  }
  $("#offline").hidden = !failure;
  document.body.classList.toggle("stale", Boolean(failure));
}

$("#shown").onchange = () => refreshFleet().catch(() => {}); // the next refresh reports a failure
$("#pause").onclick = () => {
  paused = !paused;
  setText($("#pause"), paused ? "Resume" : "Pause");
};

for (;;) {
  if (!latest || (!paused && !document.hidden)) await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
