// The replicas, and the lists of clients that they make together.

const rateSeconds = 10;
let fleet = null; // the last answer of api/fleet
let recentReplicas = []; // by ID, from the last few answers, oldest first

const holdsStill = Object.fromEntries(["refused", "nearest", "replicas"].map((id) => [id, stillness($(`#${id}`))]));
const shownReplicas = () => fleet.replicas.filter(({ id }) => [id, ""].includes($("#shown").value));
const sizeOf = (bytes) => (bytes < 1 << 20 ? `${Math.ceil(bytes / 1024)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`);
const ago = (seconds) => (seconds < 2 ? "now" : `${lasting(seconds)} ago`);

// earlier returns a replica as it was some seconds ago.
const earlier = (replica) => recentReplicas.find((byID) => byID.has(replica.id)).get(replica.id);

// loadFleet reports whether its answer is for the replicas that are still chosen.
async function loadFleet() {
  const chosen = $("#shown").value;
  try {
    const answer = await api(`fleet?${new URLSearchParams({ replica: chosen })}`);
    if (chosen !== $("#shown").value) return false;
    fleet = answer;
    recentReplicas = [...recentReplicas.slice(-rateSeconds), new Map(fleet.replicas.map((replica) => [replica.id, replica]))];
    return true;
  } catch (error) {
    if (error.status !== 404 || !chosen) throw error;
    $("#shown").value = ""; // the chosen replica has dropped out
    return loadFleet();
  }
}

function showReplicas() {
  const replicas = fleet.replicas.toSorted((a, b) => a.replica.localeCompare(b.replica, "en", { numeric: true }) || a.id.localeCompare(b.id));
  const [select, chosen] = [$("#shown"), $("#shown").value];
  if (changed(select, replicas.map(({ id }) => id))) {
    select.replaceChildren(new Option("All replicas", ""), ...replicas.map(({ id, replica }) => new Option(replica, id, false, id === chosen)));
  }
  select.hidden = replicas.length < 2;
  const silent = replicas.filter(({ status }) => status === "silent").length;
  const all = replicas.length > 1 ? `${replicas.length} replicas${silent ? `, ${silent} silent` : ""}` : "This replica only";
  for (const scope of document.querySelectorAll(".whose")) {
    setText(scope, chosen ? `${shownReplicas()[0].replica} only` : all + (fleet.problem ? ", see Replicas" : ""));
    scope.classList.toggle("mild", Boolean(chosen || silent || fleet.problem));
  }
  $("#replicas").hidden = !fleet.shared;
  $("#nameless").hidden = fleet.names;
  setText($("#replicas .problem"), fleet.problem ? `Not complete: ${fleet.problem}.` : "");
  const troubledFirst = replicas.toSorted((a, b) => (healthOf(b)[0] === "bad") - (healthOf(a)[0] === "bad"));
  showList($("#replicas ul"), $("#replica-row"), troubledFirst, ({ id }) => id, fillReplica, holdsStill.replicas());
}

function healthOf(replica) {
  if (replica.status === "silent") return ["bad", `silent for ${lasting(replica.seconds_ago)}`];
  if (replica.shared?.degraded) return ["bad", "degraded"];
  if (replica.shared?.errors > earlier(replica).shared?.errors) return ["mild", "some errors"];
  return replica.status === "idle" ? ["", `idle for ${lasting(replica.seconds_ago)}`] : ["good", "healthy"];
}

function fillReplica(row, replica) {
  const [tone, health] = healthOf(replica);
  setText($(".name", row), replica.replica + (replica.self ? " (this one)" : ""));
  $(".tag", row).className = `tag ${tone}`;
  setText($(".tag", row), health);
  setText($(".who", row), [
    `${brief(replica.allowed_per_second)}/s allowed`,
    `${brief(replica.refused_per_second)}/s refused`,
    replica.shared?.errors && counted(replica.shared.errors, "store error"),
    sizeOf(replica.memory.bytes),
    `started ${moment(replica.started)}`,
  ].filter(Boolean).join(" · "));
}

function showClients() {
  const apart = fleet.shedding.length ? ", apart from load shedding" : "";
  $("#refused ul").dataset.empty = `Nobody has been refused in the last 5 minutes${apart}.`;
  const idOf = (client) => [client.rule, client.query?.digest ?? client.client];
  showList($("#refused ul"), $("#client-row"), fleet.most_refused, idOf, fillRefused, holdsStill.refused());
  showList($("#nearest ul"), $("#client-row"), fleet.nearest_limit, idOf, fillNearest, holdsStill.nearest());
}

// fillClient fills a row of either list. share is the length of its meter.
function fillClient(row, client, { tone, figure, facts, share }) {
  const button = $("button", row);
  button.disabled = !client.query;
  button.title = client.query ? "Look up this key" : "Refused before a key was read";
  button.onclick = () => pick(client.query, client.client);
  row.className = tone;
  setText($(".client", row), client.client);
  setText($(".count", row), figure);
  setText($(".why", row), [client.rule || "deny list", ...facts].filter(Boolean).join(" · "));
  $(".meter i", row).style.width = `${Math.min(Math.max(3, 100 * share), 100)}%`;
}

function fillRefused(row, client) {
  const reason = client.reason.replace("_", " ") + (client.shadow ? ", in shadow" : "");
  fillClient(row, client, {
    tone: client.shadow ? "shadow" : "refused",
    figure: whole(client.refusals),
    facts: [reason, ago(client.seconds_ago), client.replicas > 1 && `${client.replicas} replicas`],
    share: client.refusals / fleet.most_refused[0].refusals,
  });
}

function fillNearest(row, client) {
  const share = client.used / (client.capacity || 1);
  fillClient(row, client, {
    tone: share >= 0.8 ? "mild" : "",
    figure: share < 0.01 ? "<1%" : `${Math.floor((100 * client.used) / (client.capacity || 1))}%`,
    facts: [`${brief(client.remaining)} of ${brief(client.capacity)} left`, `back in ${lasting(client.reset_seconds).replace(/d .*/, "d")}`],
    share,
  });
}
