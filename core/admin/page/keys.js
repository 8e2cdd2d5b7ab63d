// The card of one key, and the actions on it.

// subject is the key that the form names: its query, its client, and the last answer. Any
// change to the form ends it, so the buttons never act on another key than the one typed.
let subject = null;
let asked = 0; // numbers the calls, so that a slow answer cannot replace a later one

const outcome = $("#outcome");

function choose(key) {
  subject = key;
  asked++;
  say(outcome);
  showKey();
}

async function lookUp(query, client = "") {
  const key = { query, client };
  choose(key);
  try {
    key.answer = await api("lookup", query);
    if (key !== subject) return;
    $("#key-new-limit").value = key.answer.limit;
    showKey();
  } catch (error) {
    key.retry = error.outage;
    if (key === subject) sayFailure(outcome, "lookup", client, error);
  }
}

// refreshKey keeps the card current, or opens it once an outage is over.
async function refreshKey() {
  const [number, key] = [++asked, subject];
  if (!key?.answer && !key?.retry) return;
  const answer = await api("lookup", key.query).catch(() => null);
  if (number !== asked) return;
  if (!answer) return showStatus("", "Out of date");
  if (!key.answer) $("#key-new-limit").value = answer.limit;
  key.answer = answer;
  showKey();
}

// Another replica may know no name for a digest, so the list's is kept.
const nameOf = (key, answer = key.answer) => (answer.client.startsWith("#") && key.client) || answer.client;

// standing is what an action's message is about. The message goes when that changes.
const standing = ({ answer }) => JSON.stringify([answer.banned_until, answer.overridden, answer.limit, answer.denied]);

async function actOnKey(action, extra) {
  const key = subject;
  const [client, rule] = [nameOf(key), key.answer.rule];
  const limits = action === "limit" || action === "clear"; // for which the server asks
  const crowd = ruleNamed(rule)?.parts.every((part) => part === "route" || part === "event");
  if (crowd && !limits) {
    const effect = { ban: `be refused for ${extra?.duration}`, unban: "be let in again", reset: "start with a fresh count and no ban" }[action];
    if (!(await confirmed(`The key "${client}" is not one client's. Under rule "${rule}", all who share it will ${effect}.`, verbs[action]))) return;
  }
  say(outcome);
  try {
    const done = await post(action, { ...key.query, ...extra });
    if (!done) return;
    key.answer = limits ? await api("lookup", key.query).catch(() => key.answer) : done;
    asked++;
    showKey();
    const before = standing(key);
    const holds = () => key !== subject || standing(key) === before;
    const text = report(action, { ...extra, ...done, client }, limits ? latest.shared : isShared(ruleNamed(rule)));
    if (done.longer_ban_stands) say(outcome, "mild", `${client} has a longer ban, which stands until ${moment(done.banned_until)}.`, holds);
    else if (!limits && guessesLimit(done)) say(outcome, "mild", `${text} Its limit is not known, so check its next request.`, holds);
    else say(outcome, "good", text, holds);
    await refreshLists(true);
  } catch (error) {
    sayFailure(outcome, action, client, error);
  }
}

function showStatus(tone, text) {
  $("#key-status").className = `tag ${tone}`;
  $("#key-meter").className = `meter ${tone}`;
  setText($("#key-status"), text);
}

// guessesLimit reports whether LimitFor may give real requests another limit than the answer's.
const guessesLimit = (answer) => Boolean(answer.unknown?.includes("limit"));

// statusOf says what the client gets, in the order in which a gate decides that.
function statusOf(answer) {
  if (answer.denied) return ["bad", "Denied"];
  if (answer.allow_listed) return ["good", "Allow-listed"];
  if (answer.banned_until) return ["bad", "Banned"];
  if (guessesLimit(answer)) return ["mild", "Limit not known"];
  if (answer.capacity === null) return ["good", "Unlimited"];
  if (answer.retry_after_seconds > 0 || answer.capacity === 0) return ["bad", "Limited"];
  if (answer.unknown?.includes("cost")) return ["mild", "Depends on the cost"];
  return ["good", "Within its limit"];
}

function usageOf(answer) {
  const facts = [answer.capacity === null ? "Nothing is counted" : `${whole(answer.used)} of ${whole(answer.capacity)} used`];
  if (answer.banned_until) facts.push(`banned for another ${timeUntil(answer.banned_until)}`);
  else if (answer.retry_after_seconds > 0) facts.push(`may retry in ${lasting(answer.retry_after_seconds)}`);
  else if (answer.used > 0 && !/^adaptive|\(concurrency/.test(answer.limit)) facts.push(`all back in ${timeUntil(answer.reset)}`);
  return (guessesLimit(answer) ? "If that limit is right: " : "") + facts.join(" · ");
}

// notesOf says what the figures leave out.
function notesOf(answer) {
  const { unknown = [], last_refusal: last } = answer;
  if (answer.denied) return ["It is denied, so every request is refused before any rule."];
  if (answer.allow_listed) return ["It is on an allow list, so this rule neither counts nor refuses it, banned or not."];
  const costed = unknown.includes("cost") && answer.capacity !== null;
  return [
    ruleNamed(answer.rule)?.shadow && "This is a shadow rule: it refuses nobody, banned or not.",
    wholeRuleLimit(answer.rule) && "The override for every client comes before any of its own.",
    guessesLimit(answer) && "A function chooses the limit. If it needs the real request, these figures, Reset and Ban may miss the real count.",
    costed && `A request that costs more than ${whole(answer.remaining)} does not fit now.`,
    costed && last && `Its last refused request, ${lasting(last.seconds_ago)} ago, cost ${whole(last.cost)}.`,
    unknown.includes("ip") && "Without its ip, lists of addresses are not checked.",
  ].filter(Boolean);
}

function showKey() {
  const answer = subject?.answer;
  $("#key").hidden = !answer;
  if (!answer) return;
  const unlimited = answer.capacity === null;
  showStatus(...statusOf(answer));
  setText($("#key-client"), nameOf(subject));
  setText($("#key-limit"), `${answer.rule} · ${answer.limit}${answer.overridden ? " · an override" : ""}`);
  setText($("#key-usage"), usageOf(answer));
  setText($("#key-note"), notesOf(answer).join(" "));
  $("#key-meter i").style.width = `${unlimited ? 0 : Math.min(100, (100 * answer.used) / (answer.capacity || 1))}%`;
  setUsable($("#unban"), answer.banned_until);
  setUsable($("#ban"), !unlimited);
  setUsable($("#clear"), answer.overridden);
}

// pick looks up a client from a list, and brings the answer into view. A card that can be
// seen beside the list scrolls nothing, so the list stays under the pointer.
async function pick(query, client) {
  fillForm(query, client);
  await lookUp(query, client);
  if (subject?.query !== query) return;
  const shown = subject.answer ? $("#key") : outcome;
  const { top } = shown.getBoundingClientRect();
  const beside = getComputedStyle($("#lookup").parentElement).display !== "contents";
  if (!beside || top < 0 || top > innerHeight - 100) reveal(shown);
}

// reveal scrolls as little as brings node into view, above any alerts.
function reveal(node) {
  node.style.scrollMarginBottom = `${$("#alerts").offsetHeight + 40}px`; // An action's message goes below.
  node.scrollIntoView({ block: "nearest" });
}

$("#find").oninput = () => {
  choose(null);
  showForm();
};
$("#find").onsubmit = (event) => {
  event.preventDefault();
  // The fields of a picked client may show only digests, but its query names it.
  if (subject?.query.digest) return lookUp(subject.query, subject.client);
  const query = typedQuery();
  const hidden = Object.keys(query.key).find((part) => part !== "user" && /^#[0-9a-f]{16}$/.test(query.key[part]));
  if (!hidden) return lookUp(query);
  say(outcome, "bad", `That ${hidden} is only a digest. Type the real value, or pick the client from a list.`);
};
$("#reset").onclick = () => actOnKey("reset");
$("#unban").onclick = () => actOnKey("unban");
$("#ban").onclick = () => actOnKey("ban", { duration: $("#duration").value });
$("#clear").onclick = () => actOnKey("clear");
$("#key-override").onsubmit = (event) => {
  event.preventDefault();
  actOnKey("limit", { limit: $("#key-new-limit").value, duration: $("#key-span").value });
};

