// The coloured tokens. Only the stretches in view get an element for each token.

import { element, faint, number } from "./dom.js";
import { marked } from "./marks.js";

const SHORTEST = 400, LONGEST = 1500; // tokens in a stretch, which ends with a line if it can

let watcher;

export function showTokens(box, { pieces, ids }) {
  watcher?.disconnect();
  if (!pieces) return box.replaceChildren(faint("This model's plugin does not give its tokens' text."));
  const ranges = new Map();
  watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      target.replaceChildren(...spans(pieces, ids, ...ranges.get(target)));
    }
  }, { root: box, rootMargin: "300px" });
  for (let start = 0, end; start < pieces.length; start = end) {
    end = Math.min(start + SHORTEST, pieces.length);
    while (end < pieces.length && end - start < LONGEST && !pieces[end - 1].endsWith("\n")) end++;
    ranges.set(element("div", {}, pieces.slice(start, end).join("")), [start, end]);
  }
  box.replaceChildren(...ranges.keys());
  for (const stretch of ranges.keys()) watcher.observe(stretch);
}

// A character that takes several tokens is one span, which says how many.
function* spans(pieces, ids, start, end) {
  for (let first = start, last = start; last < end; last++) {
    if (!pieces[last]) continue;
    const span = element("span", { title: `Token ${number(first)}: ${ids.slice(first, last + 1).join(" + ")}` }, marked(pieces[last]));
    if (last > first) span.dataset.tokens = last - first + 1;
    yield span;
    first = last + 1;
  }
}
