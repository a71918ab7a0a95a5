// Marks for the characters that take tokens and cannot be seen. They are drawn by CSS, so a copy has only the text.

import { element } from "./dom.js";

const MARKS = { "\n": "↵", "\r": "\\r", "\t": "→", "\u00a0": "NBSP", "\u200d": "ZWJ" };
const UNSEEN = /((?! )[\p{Cc}\p{Z}\p{Default_Ignorable_Code_Point}])/u;
const JOINS_THE_ONE_BEFORE = /^[\p{M}\p{Emoji_Modifier}\p{Regional_Indicator}]+/u;

export const codePoint = (text) => `U+${text.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

export function marked(text) {
  const [first, ...rest] = text.split(UNSEEN), [joiner = ""] = JOINS_THE_ONE_BEFORE.exec(first) ?? [];
  const others = rest.map((own, n) => (n % 2 ? own : mark(own)));
  return [joiner && element("i", { className: "apart" }, joiner), first.slice(joiner.length), ...others];
}

function mark(character) {
  const node = element("i", { className: "mark" }, character);
  node.dataset.mark = MARKS[character] ?? codePoint(character);
  return node;
}
