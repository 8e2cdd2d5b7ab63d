// The recent changes of every replica, which also tell when to list the overrides again.

const listingPause = 3000; // milliseconds between listings, which take long if there are many
let fleetChanges = []; // the last answer of api/changes
let listing = { after: null, at: -Infinity }; // the changes when the overrides were listed

const authorOf = ({ operator, replica }) => (operator || "the service") + (replica ? ` on ${replica}` : "");

// identityOf tells a change from others. It leaves out the time, which a replica gives by its own
// clock, and so a little differently in each answer.
const identityOf = (c) => JSON.stringify([c.action, c.query ?? [c.rule, c.client, c.time], c.limit, c.operator, c.replica, Boolean(c.until)]);

// refreshLists brings the changes and the overrides up to date. acted says that the operator
// has just made a change, and mayMove that rows may move under the pointer.
async function refreshLists(acted = false, mayMove = acted) {
  let failure = null;
  try {
    fleetChanges = (await api("changes")).changes;
  } catch (error) {
    failure = error;
  }
  setText($("#changes .problem"), failure ? `Out of date: ${failure.message}.` : "");
  $("#changes ul").dataset.empty = failure ? "This replica knows of no change." : "No operator has changed anything.";
  showChanges(Boolean(failure));

  const seen = JSON.stringify([fleetChanges.map(identityOf), Boolean(failure)]);
  const outdated = seen !== listing.after || inForce.local_copy || !inForce.overrides.every(lasts);
  if (acted || (outdated && performance.now() - listing.at > listingPause)) {
    listing = { after: (await loadOverrides()) ? seen : null, at: performance.now() };
  }
  showOverrides(mayMove);
}

// showChanges adds what only this replica knows: its failures, and what the store could not list.
function showChanges(outOfDate) {
  const known = Date.parse(fleetChanges[0]?.time ?? 0);
  const own = latest.changes.filter((change) => change.failed || (outOfDate && Date.parse(change.time) > known));
  const all = [...fleetChanges, ...own.map((change) => ({ ...change, replica: latest.replica }))];
  all.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const repeats = countRepeats(all);
  const idOf = (change) => [identityOf(change), repeats.get(change)];
  showList($("#changes ul"), $("#change-row"), all, idOf, fillChange);
}

// countRepeats maps each change to the number of older ones with its identity.
function countRepeats(changes) {
  const counts = new Map();
  return new Map([...changes].reverse().map((change) => {
    const older = counts.get(identityOf(change)) ?? 0;
    counts.set(identityOf(change), older + 1);
    return [change, older];
  }));
}

function fillChange(row, change) {
  const [did, tried] = {
    reset: ["Reset", "reset"], ban: ["Banned", "ban"], unban: ["Unbanned", "unban"],
    limit: ["Set the limit of", "set the limit of"], clear: ["Cleared the limit of", "clear the limit of"],
    deny: ["Denied", "deny"], undeny: ["Lifted the denial of", "lift the denial of"],
  }[change.action] ?? ["Changed", "change"];
  row.className = change.failed ? "bad" : "";
  setText($(".what", row), change.failed ? `Failed to ${tried}` : did);
  setText($(".client", row), change.client);
  const end = change.until ? `until ${moment(change.until)}` : change.duration && `for ${trimmed(change.duration)}`;
  setText($(".where", row), [change.rule && `under ${change.rule}`, change.limit && `to ${change.limit}`, end].filter(Boolean).join(" "));
  setText($(".who", row), `${moment(change.time)} · by ${authorOf(change)}`);
}

