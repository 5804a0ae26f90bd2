// Elements are built from text nodes alone, so a user's token or label is never read as markup.

const SVG = "http://www.w3.org/2000/svg";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);

// A control's `key` finds it again after a redraw, to give it back the focus. A `disabled` button
// does nothing but can keep the focus, so that one more Enter never reaches another control.
function button(key, text, onclick, { disabled, ...attributes } = {}) {
  const action = disabled ? { "aria-disabled": "true" } : { onclick };
  return html("button", { type: "button", "data-key": key, ...action, ...attributes }, text);
}

function menu(key, label, options, chosen, choose) {
  return html(
    "select",
    { "data-key": key, "aria-label": label, onchange: (event) => choose(event.target.value) },
    options.map((name) => html("option", { value: name, selected: name === chosen }, name)),
  );
}

function redraw(place, ...children) {
  const focused = place.contains(document.activeElement) && document.activeElement.dataset.key;
  place.replaceChildren(...children.flat().filter(Boolean));
  if (!focused) return;
  const controls = [...place.querySelectorAll("[data-key]")];
  const successor = controls.find((each) => each.dataset.key === focused) ?? controls[0];
  successor?.focus({ preventScroll: true });
}

// A row of controls is one stop for Tab; the left and right arrows move along it.
function moveAlongRow(event) {
  const row = [...(event.target.closest("tr")?.querySelectorAll("td [data-position]") ?? [])];
  const here = row.indexOf(event.target);
  const to = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: row.length - 1 }[event.key];
  if (here < 0 || to === undefined || event.altKey) return;
  event.preventDefault();
  row[to]?.focus();
}

function keepTabStop(event) {
  if (!event.target.dataset.position) return;
  for (const each of event.target.closest("tr").querySelectorAll("td [data-position]")) {
    each.tabIndex = each === event.target ? 0 : -1;
  }
}

function shaded(share, shades) {
  const colour = shades[Math.round(share * (shades.length - 1))];
  return `background: ${colour}; color: ${share > 0.68 ? "#fff" : "var(--ink)"}`;
}

const range = (length, first = 0) => Array.from({ length }, (_, index) => first + index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes.buffer;
}
