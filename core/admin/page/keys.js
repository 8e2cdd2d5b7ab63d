// Looking up and changing a key.

let latest = null; // the last answer of api/state
let skew = 0; // how far the replica's clock is ahead of the browser's, in milliseconds
let shown = null; // the key in the card: its query, and the answer
let asked = 0; // numbers the calls, so that a slow answer cannot replace a later one

const ruleNamed = (name) => latest.rules.find((rule) => rule.name === name);

// showForm offers the rules in force, and the fields of the chosen one. It
// changes nothing that is right already, since the operator may be typing.
function showForm() {
  const select = $("#rule");
  const names = latest.rules.map((rule) => rule.name);
  if (changed(select, names)) {
    const chosen = select.value;
    select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
  const rule = ruleNamed(select.value);
  $("#find button").disabled = !rule;
  const everywhere = latest.shared && !rule?.local && !rule?.adaptive;
  setText($("#reach"), everywhere ? "Acts on every replica" : "Acts on this replica only");
  $("#reach").classList.toggle("good", Boolean(everywhere));

  const parts = rule?.parts ?? [];
  const plans = Object.keys(rule?.plans ?? {});
  if (!changed($("#parts"), [parts, plans, rule?.limit_for])) return;
  const typed = typedParts();
  const fields = [...new Set(parts.length ? [...parts, "ip"] : [])].map((part) => {
    const placeholder = parts.includes(part) ? "" : "if anonymous";
    const input = Object.assign(element("input", "", ""), { placeholder, value: typed[part] ?? "", spellcheck: false, autocapitalize: "off" });
    input.dataset.part = part;
    return labelled(part, input);
  });
  if (plans.length || rule?.limit_for) {
    const plan = Object.assign(element(rule.limit_for ? "input" : "select", "", ""), { id: "plan" });
    if (!rule.limit_for) plan.append(new Option("(default)", ""), ...plans.map((name) => new Option(name, name)));
    fields.push(labelled("plan", plan));
  }
  $("#parts").replaceChildren(...fields);
}

// changed reports whether node was last built from something other than source.
function changed(node, source) {
  const before = node.dataset.source;
  node.dataset.source = JSON.stringify(source);
  return before !== node.dataset.source;
}

function labelled(text, control) {
  const label = element("label", "", text);
  label.append(control);
  return label;
}

function typedParts() {
  return Object.fromEntries([...document.querySelectorAll("[data-part]")].map((input) => [input.dataset.part, input.value.trim()]));
}

function say(tone, text) {
  $("#outcome").className = tone;
  setText($("#outcome"), text);
}

// ask does an action to a key and shows the result. The buttons act on the key
// in the card, never on the form, so the card goes while another is looked up.
async function ask(action, query, extra) {
  const number = ++asked;
  say("", "");
  if (action === "lookup") showKey(null);
  try {
    const answer = await api(action, { ...query, ...extra });
    if (number !== asked) return;
    asked++;
    showKey({ query, answer });
    const done = { reset: "Reset", ban: "Banned", unban: "Unbanned" }[action];
    if (done) say("good", `${done} on ${answer.shared ? "every replica" : `${answer.replica} only`}.`);
  } catch (error) {
    if (number === asked) say("bad", `The ${action} failed: ${error.message}`);
  }
}

// refreshKey keeps the card current.
async function refreshKey() {
  const [number, key] = [asked, shown];
  if (!key) return;
  const answer = await api("lookup", key.query).catch(() => null);
  if (number !== asked) return;
  // The client's name is kept, since a replica soon forgets whose a digest is.
  if (answer) showKey({ query: key.query, answer: { ...answer, client: key.answer.client } });
  else showStatus("", "Out of date");
}

function showStatus(tone, text) {
  $("#key-status").className = `tag ${tone}`;
  $("#key-meter").className = `meter ${tone}`;
  setText($("#key-status"), text);
}

function showKey(key) {
  shown = key;
  $("#key").hidden = !key;
  if (!key) return;
  const { answer } = key;
  const until = (time) => lasting((Date.parse(time) - Date.now() - skew) / 1000);
  const unlimited = answer.capacity === null;
  const limited = answer.retry_after_seconds > 0 || answer.capacity === 0;
  if (answer.banned_until) showStatus("bad", "Banned");
  else if (limited) showStatus("bad", "Limited");
  else showStatus("good", unlimited ? "Unlimited" : "Within its limit");

  const facts = [unlimited ? "Nothing is counted" : `${whole(answer.used)} of ${whole(answer.capacity)} used`];
  if (answer.banned_until) facts.push(`banned for another ${until(answer.banned_until)}`);
  else if (answer.retry_after_seconds > 0) facts.push(`may retry in ${lasting(answer.retry_after_seconds)}`);
  else if (answer.used > 0 && !/^adaptive|\(concurrency/.test(answer.limit)) facts.push(`all back in ${until(answer.reset)}`);
  setText($("#key-client"), answer.client);
  setText($("#key-limit"), `${answer.rule} · ${answer.limit}`);
  setText($("#key-usage"), facts.join(" · "));
  setText($("#key-note"), "This is a shadow rule: it refuses nobody, banned or not.");
  $("#key-note").hidden = !ruleNamed(answer.rule)?.shadow;
  $("#key-meter i").style.width = `${unlimited ? 0 : Math.min(100, (100 * answer.used) / (answer.capacity || 1))}%`;
  $("#unban").disabled = !answer.banned_until;
  $("#ban").disabled = unlimited;
}

// pick looks up a client from the list of the most refused.
async function pick(query) {
  $("#rule").value = query.rule;
  showForm();
  for (const input of document.querySelectorAll("[data-part]")) input.value = query.key?.[input.dataset.part] ?? "";
  if ($("#plan")) $("#plan").value = query.plan ?? "";
  await ask("lookup", query);
  $("#lookup").scrollIntoView({ block: "nearest" });
}

$("#rule").onchange = showForm;
$("#find").onsubmit = (event) => {
  event.preventDefault();
  ask("lookup", { rule: $("#rule").value, key: typedParts(), plan: $("#plan")?.value });
};
$("#reset").onclick = () => ask("reset", shown.query);
$("#unban").onclick = () => ask("unban", shown.query);
$("#ban").onclick = () => {
  const { query, answer } = shown;
  const crowd = (ruleNamed(answer.rule)?.parts ?? []).every((part) => part === "route" || part === "event");
  if (crowd && !confirm(`This key is not one client's. Refuse everyone who shares it under "${answer.rule}"?`)) return;
  ask("ban", query, { duration: $("#duration").value });
};

