// The recent changes of every replica, which also tell when to list the overrides again.

const listingPause = 3000; // milliseconds between listings, which take long if there are many
let fleetChanges = []; // the last answer of api/changes
let listing = { after: null, at: -Infinity }; // the newest change when the overrides were listed

const authorOf = ({ operator, replica }) => (operator || "the service") + (replica ? ` on ${replica}` : "");

// refreshLists brings the changes and the overrides up to date. acted says that the operator has just made one.
async function refreshLists(acted = false) {
  let failure = null;
  try {
    fleetChanges = (await api("changes")).changes;
  } catch (error) {
    failure = error;
  }
  setText($("#changes .problem"), failure ? `Out of date: ${failure.message}.` : "");
  showChanges(Boolean(failure));

  const newest = JSON.stringify([fleetChanges[0], Boolean(failure)]);
  const outdated = newest !== listing.after || !inForce.overrides.every(lasts);
  if (acted || (outdated && performance.now() - listing.at > listingPause)) {
    listing = { after: (await loadOverrides()) ? newest : null, at: performance.now() };
  }
  showOverrides(acted);
}

// showChanges adds what only this replica knows: its failures, and what the store could not list.
function showChanges(outOfDate) {
  const known = Date.parse(fleetChanges[0]?.time ?? 0);
  const own = latest.changes.filter((change) => change.failed || (outOfDate && Date.parse(change.time) > known));
  const all = [...fleetChanges, ...own.map((change) => ({ ...change, replica: latest.replica }))];
  all.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  showList($("#changes ul"), $("#change-row"), all, (c) => [c.time, c.action, c.rule, c.client], fillChange);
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

