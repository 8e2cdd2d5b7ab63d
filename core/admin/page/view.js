// What all parts of the page use. Text from the server reaches the page only
// through setText, and the page's policy forbids any way of parsing it as markup.

let latest = null; // the last answer of api/state
let skew = 0; // how far the replica's clock is ahead of the browser's, in milliseconds

const $ = (selector, within = document) => within.querySelector(selector);

// setText leaves equal text alone, so that a selection survives a refresh.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// changed reports whether node was last built from something other than source.
function changed(node, source) {
  const before = node.dataset.source;
  node.dataset.source = JSON.stringify(source);
  return before !== node.dataset.source;
}

// api calls the handler that served the page. The URL is built from the origin,
// since fetch refuses one that inherits a user and password from the address bar.
async function api(name, body) {
  const url = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/${name}`;
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { signal: AbortSignal.timeout(10_000), ...post }).catch(() => null);
  if (!response) throw Object.assign(new Error("this replica does not answer"), { outage: true });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const detail = answer?.detail ?? `unexpected answer, with status ${response.status}`;
  // A store that answers with an error says how to fix it.
  const cause = answer?.cause && !answer.outage ? ` (${answer.cause})` : "";
  throw Object.assign(new Error(detail + cause), { status: response.status, outage: answer?.outage });
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const whole = (n) => n.toLocaleString("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const moment = (time) => (Math.abs(Date.parse(time) - Date.now()) > 12 * 3600_000 ? `${new Date(time).toLocaleDateString()} ` : "") + clock(time);
const timeUntil = (time) => lasting(Math.max(0, Date.parse(time) - Date.now() - skew) / 1000);

// lasting writes seconds in their two largest units.
function lasting(seconds) {
  const s = Math.ceil(seconds);
  const units = [[s / 86400, "d"], [(s / 3600) % 24, "h"], [(s / 60) % 60, "m"], [s % 60, "s"]];
  const first = units.findIndex(([n]) => n >= 1);
  if (first < 0) return "0s";
  return units.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(" ");
}

// trimmed turns Go's "1h0m0s" into "1h".
const trimmed = (duration) => duration.replace(/(?<=[hm])0[ms]/g, "");

const secondsPerBar = 3;

// bars returns the rate in each bar of a plot. Bars end on multiples of their
// length, counted by age, so that they move left without changing shape.
function bars(bySecond, age) {
  const rates = [];
  for (let from = (secondsPerBar - (age % secondsPerBar)) % secondsPerBar; from < bySecond.length; from += secondsPerBar) {
    const seconds = bySecond.slice(from, from + secondsPerBar);
    rates.push(sum(seconds) / seconds.length);
  }
  return rates;
}

// plot stacks refused on allowed in svg, and returns the rate at its top edge.
function plot(svg, traffic, age) {
  const allowed = bars(traffic.allowed_by_second, age);
  const refused = bars(traffic.refused_by_second, age);
  const peak = Math.max(0, ...allowed.map((n, i) => n + refused[i]));
  const height = (rate) => rate && Math.max((96 * rate) / peak, 3); // one refusal in a flood still shows
  const bar = (i, base, rate) => (rate ? `M${i} ${100 - base}h.85v${-height(rate)}h-.85z` : "");
  $(".allowed", svg).setAttribute("d", allowed.map((rate, i) => bar(i, 0, rate)).join(""));
  $(".refused", svg).setAttribute("d", refused.map((rate, i) => bar(i, height(allowed[i]), rate)).join(""));
  return peak;
}

