// The overrides in force, and the forms for a whole rule and a denial.

let inForce = { total: 0, overrides: [], whole_rules: [] }; // the last answer of api/overrides
let offsets = [0]; // of the pages up to the one that is shown
let listed = 0; // numbers the calls

const undoTime = 30_000; // milliseconds
const ended = new Map(); // the overrides that the operator has just ended in the list, by rowIdOf
const rowIdOf = (override) => override.action + targetOf(override);

const overridesHoldStill = stillness($("#overrides"));
const lasts = (override) => !override.until || Date.parse(override.until) > Date.now() + skew;
const wholeRuleLimit = (rule) => inForce.whole_rules.find((override) => override.rule === rule && lasts(override));

// loadOverrides reports whether the list could be read.
async function loadOverrides() {
  const number = ++listed;
  const params = new URLSearchParams({ action: $("#kind").value, match: $("#match").value, offset: offsets.at(-1), fallback: true });
  try {
    const answer = await api(`overrides?${params}`);
    if (number !== listed) return true;
    if (!answer.overrides.length && offsets.length > 1) return offsets.pop(), loadOverrides();
    inForce = answer;
    setText($("#overrides .problem"), answer.local_copy ? "The store does not answer. This is the replica's own copy, which it goes on enforcing." : "");
    return true;
  } catch (error) {
    setText($("#overrides .problem"), `Out of date: ${error.message}.`);
    return false;
  }
}

// showOverrides moves rows under the pointer only if the operator has asked for what moves them.
function showOverrides(askedFor = false) {
  const [rows, from] = [inForce.overrides.filter(lasts), offsets.at(-1)];
  const still = overridesHoldStill() && !askedFor;
  for (const [id, override] of ended) {
    const over = !still && performance.now() - override.endedAt > undoTime;
    if (over || rows.some((row) => rowIdOf(row) === id)) ended.delete(id);
  }
  for (const override of [...ended.values()].sort((a, b) => a.place - b.place)) rows.splice(override.place, 0, override);

  const list = $("#overrides ul");
  list.dataset.empty = emptyText();
  showList(list, $("#override-row"), rows, rowIdOf, fillOverride, still);
  $("#pages").hidden = !from && !inForce.next_offset;
  setText($("#pages span"), `${whole(from + 1)} to ${whole(from + inForce.overrides.length)} of ${whole(inForce.total)}`);
  setUsable($("#newer"), from);
  setUsable($("#older"), inForce.next_offset);
}

// emptyText says that there is no override only if the store has said so.
function emptyText() {
  if ($("#kind").value || $("#match").value) return "None matches.";
  if (inForce.local_copy) return "This replica knows of none.";
  return $("#overrides .problem").textContent ? "" : "No limit, denial or ban has been set by an operator.";
}

const kinds = {
  limit: { tone: "allowed", tag: "limit", end: "clear", label: "Clear", done: "Cleared" },
  deny: { tone: "bad", tag: "denied", end: "undeny", label: "Lift", done: "Lifted" },
  ban: { tone: "bad", tag: "banned", end: "unban", label: "Unban", done: "Unbanned" },
};

function fillOverride(row, override) {
  const [kind, over] = [kinds[override.action], Boolean(override.endedAt)];
  const [end, undo] = [$(".end", row), $(".undo", row)];
  // An ended row keeps its height, and Undo is not where a second tap would land.
  if (over !== row.classList.contains("ended")) row.style.minHeight = over ? `${row.getBoundingClientRect().height}px` : "";
  row.classList.toggle("ended", over);
  $(".tag", row).className = `tag ${over ? "" : kind.tone}`;
  setText($(".tag", row), kind.tag);
  setText($(".client", row), override.client);
  setText($(".what", row), [override.rule && `under ${override.rule}`, override.limit].filter(Boolean).join(" · "));
  setText($(".who", row), over ? "" : `${override.until ? `ends in ${timeUntil(override.until)}` : "no end"} · by ${authorOf(override)}`);
  setText(end, over ? kind.done : kind.label);
  setUsable(end, !over);
  end.ariaLabel = `${end.textContent} ${override.client}`;
  end.onclick = () => endOverride(row, override);
  if (!over && document.activeElement === undo) end.focus({ preventScroll: true });
  undo.hidden = !over || !lasts(override);
  undo.ariaLabel = `Undo for ${override.client}`;
  undo.onclick = () => restoreOverride(override);
}

function endOverride(row, override) {
  const id = rowIdOf(override);
  return actOnOverride($("#overrides .outcome"), kinds[override.action].end, override.query, override.client, () => {
    ended.set(id, { ...override, endedAt: performance.now(), place: [...$("#overrides ul").children].indexOf(row) });
    listed++; // A list that is on its way may still have the override.
    inForce.overrides = inForce.overrides.filter((other) => rowIdOf(other) !== id);
    showOverrides();
  });
}

// restoreOverride sets an ended override again, for the time that it would have had left.
function restoreOverride({ action, query, client, limit, until }) {
  const left = Math.max(1, Math.round((Date.parse(until) - Date.now() - skew) / 1000));
  const duration = until && `${Math.floor(left / 3600)}h${Math.floor(left / 60) % 60}m${left % 60}s`.replace(/^0h(0m)?/, "");
  const confirm = Boolean(query.digest); // One key goes back to the count that it had, so there is nothing to ask.
  return actOnOverride($("#overrides .outcome"), action, { ...query, limit, duration, confirm }, client, () => {});
}

// targetOf returns what all changes of one key, rule or denial have in common.
const targetOf = ({ query }) => JSON.stringify([query.rule, query.digest, query.entry]);

// actOnOverride does an action, and says so in node until the change ends or another follows it.
// The action of a row gives inRow, which is called on success. The list then holds still.
async function actOnOverride(node, action, body, whom, inRow = null) {
  say(node);
  try {
    const done = await post(action, body);
    if (!done) return;
    inRow?.();
    await refreshLists(true, !inRow);
    const made = fleetChanges.find((change) => change.action === action && change.client === done.client);
    const holds = () => {
      const newest = made && fleetChanges.find((change) => targetOf(change) === targetOf(made));
      return !made || Boolean(newest && lasts(newest) && identityOf(newest) === identityOf(made));
    };
    const doubt = done.unknown?.includes("limit") ? "A function chooses its limit, so look the client up to be sure." : done.warning;
    const text = report(action, { duration: body.duration, ...done }, done.shared ?? latest.shared);
    say(node, doubt ? "mild" : "good", doubt ? `${text} ${doubt}` : text, holds);
  } catch (error) {
    sayFailure(node, action, whom, error);
  }
}

async function turnTo(pages) {
  offsets = pages;
  ended.clear();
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

