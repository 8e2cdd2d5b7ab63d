// The form that names a key.

const ruleNamed = (name) => latest.rules.find((rule) => rule.name === name);
const isShared = (rule) => Boolean(latest.shared) && !rule?.local && !rule?.adaptive;
const partFields = () => [...document.querySelectorAll("[data-part]")];

// offerRules lists the rules in force in select, and keeps its choice.
function offerRules(select) {
  const [names, chosen] = [latest.rules.map((rule) => rule.name), select.value];
  if (changed(select, names)) select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  return ruleNamed(select.value);
}

// showForm offers the rules in force, and the fields of the chosen one. It
// changes nothing that is right already, since the operator may be typing.
function showForm() {
  const rule = offerRules($("#rule"));
  $("#find button").disabled = !rule;
  setText($("#reach"), isShared(rule) ? "Acts on every replica" : "Counts on this replica only");
  $("#reach").classList.toggle("good", isShared(rule));

  const parts = rule?.parts ?? [];
  const plans = Object.keys(rule?.plans ?? {});
  if (!changed($("#parts"), [parts, plans, rule?.limit_for])) return;
  const typed = Object.fromEntries(partFields().map((input) => [input.dataset.part, input.value]));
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

function labelled(text, control) {
  const label = element("label", "", text);
  label.append(control);
  return label;
}

// unquoted returns a client as it is shown, from a copy of the log's client="…".
const unquoted = (text) => text.trim().replace(/^(?:client=)?"(.+=.*)"$|^client=(.+=.*)$/, "$1$2");

// partsOf splits a client as it is shown, such as "user=ada ip=192.0.2.1". It returns null for other text.
function partsOf(text) {
  const names = partFields().map((input) => input.dataset.part);
  const parts = {};
  let name;
  for (const word of unquoted(text).split(" ")) {
    const next = names.find((part) => word.startsWith(`${part}=`) && !Object.hasOwn(parts, part));
    if (next) parts[(name = next)] = word.slice(next.length + 1);
    else if (name) parts[name] += ` ${word}`;
    else return null;
  }
  return parts;
}

// typedQuery reads the form. A client that is pasted whole into any field gives all the parts that it has.
function typedQuery() {
  const fields = partFields().map((input) => [input.dataset.part, input.value.trim(), partsOf(input.value)]);
  const plain = Object.fromEntries(fields.map(([part, text, pasted]) => [part, pasted ? "" : text]));
  return { rule: $("#rule").value, key: Object.assign(plain, ...fields.map(([, , pasted]) => pasted)), plan: $("#plan")?.value };
}

// fillForm shows a client from a list.
function fillForm(query, client) {
  $("#rule").value = query.rule;
  showForm();
  const parts = { ...partsOf(client), ...query.key };
  for (const input of partFields()) input.value = parts[input.dataset.part] ?? "";
  if ($("#plan")) $("#plan").value = query.plan ?? "";
}

