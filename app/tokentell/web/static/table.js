// A table that is sorted by a click on a heading.

import { button, element } from "./dom.js";

const views = new Map(); // by table's name, so that a new answer keeps the user's order

// A column has a `heading`, a `cell` for each row, and maybe a `key` to sort by. `sort` is a heading and a direction.
export function table(name, columns, rows, { sort, shown = Infinity }) {
  const view = views.get(name) ?? views.set(name, { sort, shown }).get(name), box = element("div", {});

  function heading({ heading: text, key, className = "" }) {
    const direction = view.sort[0] === text ? view.sort[1] : 0;
    const resort = () => {
      draw({ sort: [text, -direction || 1] });
      box.querySelector("[aria-sort] button").focus();
    };
    const ariaSort = { 1: "ascending", "-1": "descending" }[direction];
    return element("th", { scope: "col", className, ariaSort }, key ? button(text, resort) : text);
  }

  function draw(change) {
    const { sort: [by, direction], shown: most } = Object.assign(view, change), { key } = columns.find((own) => own.heading === by);
    const sorted = rows.toSorted((a, b) => direction * compare(key(a), key(b)));
    const line = (row) => element("tr", {}, columns.map(({ cell, className = "" }) => element("td", { className }, cell(row))));
    box.replaceChildren(element("table", {},
      element("thead", {}, element("tr", {}, columns.map(heading))),
      element("tbody", {}, sorted.slice(0, most).map(line))));
    if (rows.length > most) box.append(button(`Show all ${rows.length.toLocaleString("en")}`, () => draw({ shown: Infinity })));
  }

  draw({});
  return box;
}

const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : (a > b) - (a < b));
