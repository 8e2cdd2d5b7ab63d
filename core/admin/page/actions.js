// What every action has: its confirmation, and a message that lasts while it is true.

const repeatTime = 1000; // milliseconds
const repeatReach = 24; // pixels
let rowPress = null; // the last press of the mouse or a finger, if that was on a row's button
let slipped = false; // The present press repeats that one, and has landed on something else.

document.addEventListener("pointerdown", ({ target, clientX: x, clientY: y, timeStamp: at }) => {
  const button = target.closest("li button");
  slipped = Boolean(rowPress) && button !== rowPress.button && at - rowPress.at < repeatTime && Math.hypot(x - rowPress.x, y - rowPress.y) < repeatReach;
  if (!slipped) rowPress = button && { button, x, y, at };
}, { capture: true });

// The second of two clicks or taps may land on what the first has brought there.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const repeated = event.detail > 1 || (event.detail === 1 && slipped);
  if (!button || !(button.ariaDisabled === "true" || (repeated && !button.matches(".harmless")))) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// A key that is held down acts once.
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}, { capture: true });

// setUsable turns a button on or off. Unlike the disabled attribute, it lets the button keep the focus.
function setUsable(button, usable) {
  button.ariaDisabled = String(!usable);
}

const underWay = new Set(); // the actions that wait for an answer

// confirmed says what will happen, and reports whether the operator goes on.
function confirmed(effect, verb) {
  const dialog = $("#confirm");
  if (dialog.open) return false;
  setText($("#effect"), effect);
  setText($("#proceed"), verb);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
$("#proceed").onclick = () => $("#confirm").close("yes");
$("#cancel").onclick = () => $("#confirm").close();

const verbs = { lookup: "Look up", reset: "Reset", ban: "Ban", unban: "Unban", limit: "Set the limit", clear: "Clear the limit", deny: "Deny", undeny: "Lift the denial" };

// post sends an action, and asks first if the server wants that. It returns null if the operator
// declines, or if the same action is under way.
async function post(action, body) {
  const id = JSON.stringify([action, body]);
  if (underWay.has(id)) return null;
  underWay.add(id);
  try {
    return await api(action, body);
  } catch (error) {
    if (error.status !== 428) throw error;
    return (await confirmed(error.message, verbs[action])) ? await api(action, { ...body, confirm: true }) : null;
  } finally {
    underWay.delete(id);
  }
}

const messages = new Map(); // by the node that shows it

// say shows text in node, until a refresh that starts later finds that holds is false.
function say(node, tone = "", text = "", holds = () => true) {
  node.className = `outcome ${tone}`;
  setText(node, text);
  messages.set(node, { holds, at: performance.now() });
}

// sayFailure shows an error. One that an outage has caused goes with the outage.
function sayFailure(node, action, whom, error) {
  const text = `${verbs[action]}${whom && ` (${whom})`}: ${error.message}.`;
  say(node, "bad", text, () => !error.outage || Boolean(latest.shared?.degraded));
}

function dropStaleMessages(refreshStarted) {
  for (const [node, { holds, at }] of messages) {
    if (at < refreshStarted && !holds()) say(node);
  }
}

// report says what an action has done. done has the rule, the client, and any limit and duration.
function report(action, done, everywhere) {
  const span = done.duration ? `for ${trimmed(done.duration)}` : "with no end";
  const text = {
    reset: `Reset ${done.client} under ${done.rule}`,
    ban: `Banned ${done.client} under ${done.rule} ${span}`,
    unban: `Unbanned ${done.client} under ${done.rule}`,
    limit: `Gave ${done.client} ${done.limit} under ${done.rule} ${span}`,
    clear: `Cleared any limit set for ${done.client} under ${done.rule}`,
    deny: `Denied ${done.client} ${span}`,
    undeny: `Lifted the denial of ${done.client}`,
  }[action];
  return `${text}, on ${everywhere ? "every replica" : `${latest.replica} only`}.`;
}

