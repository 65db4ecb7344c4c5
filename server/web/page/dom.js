// Building elements, in which strings only ever become text, and updating the page in place.

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// `tag` may name classes, as in "li.row". Attributes and children that are false or null are left out.
function el(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) setAttribute(element, key, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

function table(kind, headings, rows) {
  const head = el("tr", {}, headings.map((text) => el("th", { scope: "col" }, text)));
  return el(`table.${kind}`, { "data-key": kind }, el("thead", {}, head), el("tbody", {}, rows));
}

function setAttribute(element, name, value) {
  // The Content-Security-Policy forbids the attribute, but not the object model.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

// Give `parent` these children while keeping the nodes that it has, and with them the reader's focus,
// selection, scroll position and open details. Nodes pair up by `data-key`, or else by position.
function patch(parent, children) {
  const keyOf = (node, index) => `${node.nodeName} ${node.dataset?.key ?? index}`;
  const wanted = new Map(children.filter(Boolean).map((node, index) => [keyOf(node, index), node]));
  const present = new Map([...parent.childNodes].map((node, index) => [keyOf(node, index), node]));
  for (const [key, node] of present) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, fresh] of wanted) {
    const node = present.get(key) ?? fresh;
    if (node !== fresh) update(node, fresh);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, fresh) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  }
  patch(node, [...fresh.childNodes]);
}
