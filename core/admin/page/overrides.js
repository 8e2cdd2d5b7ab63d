// The overrides in force, and the forms for a whole rule and a denial.

let inForce = { total: 0, overrides: [], whole_rules: [] }; // the last answer of api/overrides
let offsets = [0]; // of the pages up to the one that is shown
let listed = 0; // numbers the calls

const overridesHoldStill = stillness($("#overrides"));
const lasts = (override) => !override.until || Date.parse(override.until) > Date.now() + skew;
const wholeRuleLimit = (rule) => inForce.whole_rules.find((override) => override.rule === rule && lasts(override));

// loadOverrides reports whether the list could be read.
async function loadOverrides() {
  const number = ++listed;
  const params = new URLSearchParams({ action: $("#kind").value, match: $("#match").value, offset: offsets.at(-1) });
  try {
    const answer = await api(`overrides?${params}`);
    if (number !== listed) return true;
    if (!answer.overrides.length && offsets.length > 1) return offsets.pop(), loadOverrides();
    inForce = answer;
    setText($("#overrides .problem"), "");
    return true;
  } catch (error) {
    setText($("#overrides .problem"), `Out of date: ${error.message}.`);
    return false;
  }
}

// showOverrides moves rows under the pointer only if the operator has asked for what moves them.
function showOverrides(askedFor = false) {
  const [rows, from] = [inForce.overrides.filter(lasts), offsets.at(-1)];
  const list = $("#overrides ul");
  list.dataset.empty = $("#kind").value || $("#match").value ? "None matches." : "No limit, denial or ban has been set by an operator.";
  showList(list, $("#override-row"), rows, (o) => [o.action, o.query], fillOverride, overridesHoldStill() && !askedFor);
  $("#pages").hidden = !from && !inForce.next_offset;
  setText($("#pages span"), `${whole(from + 1)} to ${whole(from + inForce.overrides.length)} of ${whole(inForce.total)}`);
  $("#newer").disabled = !from;
  $("#older").disabled = !inForce.next_offset;
}

function fillOverride(row, override) {
  const [tone, kind, undo, label] = { limit: ["allowed", "limit", "clear", "Clear"], deny: ["bad", "denied", "undeny", "Lift"], ban: ["bad", "banned", "unban", "Unban"] }[override.action];
  $(".tag", row).className = `tag ${tone}`;
  setText($(".tag", row), kind);
  setText($(".client", row), override.client);
  setText($(".what", row), [override.rule && `under ${override.rule}`, override.limit].filter(Boolean).join(" · "));
  setText($(".who", row), `${override.until ? `ends in ${timeUntil(override.until)}` : "no end"} · by ${authorOf(override)}`);
  const button = $("button", row);
  setText(button, label);
  button.ariaLabel = `${label} ${override.client}`;
  button.onclick = () => actOnOverride($("#overrides .outcome"), undo, override.query, override.client);
}

// targetOf returns what all changes of one key, rule or denial have in common.
const targetOf = ({ query }) => JSON.stringify([query.rule, query.digest, query.entry]);

// actOnOverride does an action, and says so in node until the change ends or another follows it.
async function actOnOverride(node, action, body, whom) {
  say(node);
  try {
    const done = await post(action, body);
    if (!done) return;
    await refreshLists(true);
    const made = fleetChanges.find((change) => change.action === action && change.client === done.client);
    const newest = () => fleetChanges.find((change) => targetOf(change) === targetOf(made));
    const doubt = done.unknown?.includes("limit") ? " A function chooses its limit, so look the client up to be sure." : "";
    say(node, doubt ? "mild" : "good", report(action, done, done.shared ?? latest.shared) + doubt, () => !made || (lasts(made) && newest()?.time === made.time));
  } catch (error) {
    sayFailure(node, action, whom, error);
  }
}

async function turnTo(pages) {
  offsets = pages;
  await loadOverrides();
  showOverrides(true);
}

function showRuleForm() {
  const rule = offerRules($("#whole-rule"));
  $("#whole button").disabled = !rule;
  // Starting from the rule's own limit keeps its strategy, and so its counts.
  if (changed($("#whole-limit"), rule?.name ?? "")) $("#whole-limit").value = rule?.limit ?? "";
}

for (const select of document.querySelectorAll("select.span")) select.append($("#spans").content.cloneNode(true));
$("#filter").onchange = () => turnTo([0]);
$("#filter").onsubmit = (event) => event.preventDefault();
$("#match").onsearch = () => $("#match").value || turnTo([0]);
$("#newer").onclick = () => turnTo(offsets.length > 1 ? offsets.slice(0, -1) : offsets);
$("#older").onclick = () => offsets.at(-1) < inForce.next_offset && turnTo([...offsets, inForce.next_offset]);
$("#whole-rule").onchange = showRuleForm;
$("#whole").onsubmit = (event) => {
  event.preventDefault();
  const body = { rule: $("#whole-rule").value, everyone: true, limit: $("#whole-limit").value, duration: $("#whole-span").value };
  actOnOverride($("#whole-outcome"), "limit", body, `every client under ${body.rule}`);
};
$("#deny").onsubmit = (event) => {
  event.preventDefault();
  const entry = unquoted($("#entry").value).replace(/^ip=/, "").replace(/^user=/, "user:");
  actOnOverride($("#deny-outcome"), "deny", { entry, duration: $("#deny-span").value }, "");
};

