// What every action has: its confirmation, and a message that lasts while it is true.

// The second click of a double-click may land on what the first has brought there.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not(.harmless)")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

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

// post sends an action, and asks first if the server wants that. It returns null if the operator declines.
async function post(action, body) {
  try {
    return await api(action, body);
  } catch (error) {
    if (error.status !== 428) throw error;
    return (await confirmed(error.message, verbs[action])) ? await api(action, { ...body, confirm: true }) : null;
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

