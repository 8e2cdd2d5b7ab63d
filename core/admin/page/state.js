// Showing api/state, once a second.

const rateSeconds = 10;
let recent = []; // the last few states of one process, oldest first
let paused = false;
const replaced = new Set(); // the processes that have answered, and then another has

const refusedHoldStill = stillness($("#refused"));
const processOf = (state) => `${state.replica} ${state.started}`;

const ageOf = (state) => Math.floor((Date.parse(state.now) - Date.parse(state.started)) / 1000);

// rate is the mean of a series over its last seconds.
const rate = (bySecond) => sum(bySecond.slice(-rateSeconds)) / Math.min(rateSeconds, Math.max(ageOf(latest), 1));

function showState(state) {
  if (latest && processOf(state) !== processOf(latest)) {
    // A restart moves on to another process. Only a balancer goes back, or to one that was running.
    if (replaced.has(processOf(state)) || Date.parse(state.started) < Date.parse(latest.now)) $("#roaming").hidden = false;
    replaced.add(processOf(latest));
    recent = [];
  }
  latest = state;
  skew = Date.parse(state.now) - Date.now();
  recent = [...recent.slice(-rateSeconds), state];
  document.title = `${state.shared?.degraded ? "Degraded · " : ""}Sluice · ${state.replica}`;
  setText($("#replica"), state.replica);
  setText($("#uptime"), `· up ${lasting(ageOf(state))}`);
  $("#degraded").hidden = !state.shared?.degraded;

  const denied = state.denied.refused ? [{ name: "", ...state.denied }] : [];
  const rules = [...state.rules, ...denied];
  showHealth(state, rules);
  showList($("#rules ul"), $("#rule-row"), rules, (rule) => rule.name, fillRule);
  showList($("#refused ul"), $("#refused-row"), state.most_refused, (c) => [c.rule, c.query?.digest ?? c.client], fillRefused, refusedHoldStill());
  showForm();
  showRuleForm();
  showShedding(state.shedding);
}

function showTile(name, tone, value, note) {
  const tile = $(`#tile-${name}`);
  tile.className = tone;
  setText(tile.children[1], value);
  setText(tile.children[2], note);
}

function showHealth({ shared, memory }, rules) {
  const before = recent[0];
  if (shared) {
    const since = shared.calls > before.shared.calls ? before.shared : { calls: 0, call_seconds: 0 };
    const calls = shared.calls - since.calls;
    const latency = calls ? `${brief((1000 * (shared.call_seconds - since.call_seconds)) / calls)} ms a call` : "no calls yet";
    const [tone, status] = shared.degraded ? ["bad", "Degraded"] : shared.errors > before.shared.errors ? ["mild", "Some errors"] : calls ? ["good", "Healthy"] : ["", "Unused"];
    showTile("store", tone, status, `shared · ${latency} · ${counted(shared.errors, "error")}`);
  } else {
    showTile("store", "", "In memory", "not shared with other replicas");
  }

  const enforced = rules.filter((rule) => !rule.shadow);
  const allowed = sum(enforced.map((rule) => rate(rule.allowed_by_second)));
  const refused = sum(enforced.map((rule) => rate(rule.refused_by_second)));
  const worst = enforced.reduce((a, b) => (rate(b.refused_by_second) > rate(a.refused_by_second) ? b : a), enforced[0]);
  showTile("allowed", "", `${brief(allowed)}/s`, `decisions of all rules, last ${rateSeconds}s`);
  showTile("refused", refused ? "bad" : "", `${brief(refused)}/s`, refused ? `most by ${worst.name ? `rule ${worst.name}` : "the deny list"}` : `none in the last ${rateSeconds}s`);

  const size = memory.bytes < 1 << 20 ? `${Math.ceil(memory.bytes / 1024)} KiB` : `${(memory.bytes / (1 << 20)).toFixed(1)} MiB`;
  showTile("memory", memory.evictions > before.memory.evictions ? "mild" : "", size, `${counted(memory.keys, "key")} · ${counted(memory.evictions, "eviction")}`);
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
  const failing = latest.shared && rule.name && !rule.local && !rule.adaptive && (rule.on_store_error !== "local" || latest.shared.degraded);
  const tags = [rule.shadow && "shadow", (rule.local || rule.adaptive) && latest.shared && "local", failing && `fails ${rule.on_store_error}`].filter(Boolean);
  if (changed($(".tags", row), tags)) $(".tags", row).replaceChildren(...tags.map((tag) => element("span", tag === "shadow" ? "tag shadow" : "tag", tag)));
  setText($(".limit", row), rule.name ? rule.limit : "refused before any rule");
  const override = wholeRuleLimit(rule.name);
  row.classList.toggle("overridden", Boolean(override));
  setText($(".override", row), override ? `Overridden: ${override.limit}` : "");
  const settings = [
    rule.key && (rule.parts.length ? `by ${rule.key}` : "for everyone together"),
    [...(rule.routes ?? []), ...(rule.events ?? [])].join(", "),
    rule.except && `except ${rule.except.join(", ")}`,
    ...["wait", "timeout", "ban", "ban_max", "advance"].map((field) => rule[field] && `${field.replace("_", " ")} ${trimmed(rule[field])}`),
    rule.limit_for && "a function may choose the limit",
    rule.priority && "with priorities",
    rule.fair_by && `fair by ${rule.fair_by}`,
  ];
  const plans = Object.entries(rule.plans ?? {}).map(([plan, limit]) => `plan ${plan}: ${limit}`);
  setText($(".details", row), [settings.filter(Boolean).join(" · "), ...plans, ...adaptiveLines(rule)].join("\n"));

  for (const [result, word] of [["allowed", "allowed"], ["refused", rule.shadow ? "would refuse" : "refused"]]) {
    const [figure, now] = [$(`b.${result}`, row), rate(rule[`${result}_by_second`])];
    figure.classList.toggle("none", !now);
    figure.title = `${whole(rule[result])} since this replica started`;
    setText(figure, `${brief(now)}/s ${word}`);
  }
  $("b.allowed", row).hidden = !rule.name;
  const peak = plot($("svg", row), rule, ageOf(latest));
  $("svg", row).setAttribute("aria-label", `${whole(sum(rule.allowed_by_second))} allowed and ${whole(sum(rule.refused_by_second))} refused in 5 minutes`);
  setText($(".scale", row), peak ? `peak ${brief(peak)}/s` : "no traffic");
  setText($(".queue", row), [rule.slots && `${counted(rule.slots, "slot")} in use`, rule.waiting && `${whole(rule.waiting)} queued`].filter(Boolean).join(" · "));
}

function fillRefused(row, client) {
  const button = $("button", row);
  button.disabled = !client.query;
  button.title = client.query ? "Look up this key" : "Refused before a key was read";
  button.onclick = () => pick(client.query, client.client);
  row.className = client.shadow ? "shadow" : "refused";
  setText($(".client", row), client.client);
  setText($(".count", row), whole(client.refusals));
  const when = client.seconds_ago < 2 ? "now" : `${lasting(client.seconds_ago)} ago`;
  setText($(".why", row), [client.rule || "deny list", client.reason.replace("_", " ") + (client.shadow ? ", in shadow" : ""), when].join(" · "));
  $(".meter i", row).style.width = `${Math.max(3, (100 * client.refusals) / latest.most_refused[0].refusals)}%`;
}

async function refresh() {
  const started = performance.now();
  let failure = null;
  try {
    showState(await api("state"));
    setText($("#live"), `Updated ${clock(Date.now())}`);
    await Promise.all([refreshKey(), refreshLists()]);
    dropStaleMessages(started);
  } catch (error) {
    failure = error;
    setText($("#offline"), `The figures are out of date: ${error.message}. Trying again.`);
  }
  $("#offline").hidden = !failure;
  document.body.classList.toggle("stale", Boolean(failure));
}

$("#pause").onclick = () => {
  paused = !paused;
  setText($("#pause"), paused ? "Resume" : "Pause");
};

for (;;) {
  if (!latest || (!paused && !document.hidden)) await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
