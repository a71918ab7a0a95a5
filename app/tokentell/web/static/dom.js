// Building elements. A string child is always a text node, so nothing pasted can become markup.

export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const percent = (share) => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
export const dollars = (value) => `$${value.toLocaleString("en", { maximumFractionDigits: 2, maximumSignificantDigits: 3, roundingPriority: "morePrecision" })}`;

export function element(tag, { style, ...properties }, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  Object.assign(node.style, style);
  node.append(...children.filter(Boolean));
  return node;
}

export const faint = (text) => element("span", { className: "faint" }, text);

export function legend(entries) {
  return element("div", { className: "legend" }, ...entries.map(([className, text]) => element("span", { className }, text)));
}

export function barTable(rows, most = Math.max(...rows.map((row) => row.value ?? 0))) {
  const body = element("tbody", {});
  for (const { label, kind, value, title = "" } of rows) {
    const bar = value && element("div", { className: kind, style: { width: `${(100 * value) / most}%` } });
    body.append(element("tr", { title },
      element("th", { scope: "row" }, ...label),
      element("td", { className: "bar" }, element("div", { className: "track" }, bar)),
      element("td", { className: "number" }, value === null ? "–" : number(value)),
    ));
  }
  return element("table", {}, body);
}

// Its content is built when it is first opened.
export function folded(summary, content) {
  const details = element("details", {}, element("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(content()), { once: true });
  return details;
}
