// Building elements. A string child is always a text node, so nothing pasted can become markup.

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const percent = (share) => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
export const dollars = (value) => `$${value.toLocaleString("en", { maximumFractionDigits: 2, maximumSignificantDigits: 3, roundingPriority: "morePrecision" })}`;

export function element(tag, { style, ...properties }, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.style, style);
  for (const child of children.flat().filter(Boolean)) node.append(child);
  return node;
}

export const faint = (text) => element("span", { className: "faint" }, text);
export const button = (text, act) => element("button", { type: "button", onclick: () => act() }, text);

export function legend(entries) {
  return element("div", { className: "legend" }, entries.map(([className, text]) => element("span", { className }, text)));
}

// Each share is a class, which gives its colour, and a fraction of the whole width.
export function bar(...shares) {
  const drawn = shares.filter(([, share]) => share > 0);
  return element("div", { className: "track" }, drawn.map(([className, share]) => element("div", { className, style: { width: `${100 * share}%` } })));
}
