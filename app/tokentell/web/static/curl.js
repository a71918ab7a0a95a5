// The body and the format of a pasted curl command. Its headers, and so any key in them, are left behind.

const FORMATS = { "chat/completions": "chat", messages: "messages", responses: "responses" };
const CURL = /^(?:[ \t]*(?:(?:#|(?:export +)?\w+=).*)?\n)*[ \t]*(?:\$ +)?curl(?:\.exe)?\s/; // after comments and variables
const DATA = /^(?:-[a-zA-Z]*d|--(?:data(?:-raw|-binary|-ascii)?|json))(?:$|(?=["'$]))/;
const VARIABLE = /(?<!\\)\$[{(]?\w+/;
const WORD = /(?:\$'(?:[^'\\]|\\.)*'|'[^']*'|"(?:[^"\\]|\\.)*"|\\\S|\\ |[^\s\\])+/gs;
const SINGLE_QUOTED = /("(?:[^"\\]|\\.)*"|\\.)|\$'(?:[^'\\]|\\.)*'|'[^']*'/gs; // what only looks so is in the group
const ESCAPES = { n: "\n", r: "\r", t: "\t" };

// Each quoting of the shell: how it is written, an escape inside it, and what that escape stands for.
const QUOTINGS = [
  [/\$'((?:[^'\\]|\\.)*)'/dsy, /\\(u[\da-f]{4}|x[\da-f]{2}|.)/gis, (code) => code[1] ? String.fromCharCode(parseInt(code.slice(1), 16)) : ESCAPES[code] ?? code],
  [/'([^']*)'/dy],
  [/"((?:[^"\\]|\\.)*)"/dsy, /\\(["\\$`\n])/g, (character) => character.trim()],
  [/\\?(.)/dsy],
];

export const isCurl = (text) => CURL.test(text);

// The body is a list of pieces, each with its `text` and the place in the command where that starts.
export function readCurl(command) {
  const inline = /<<-? *(['"]?)(\w+)\1[^\n]*\n(.*?)\n\s*\2\s*$/ds.exec(command);
  const words = [...command.slice(0, inline?.index).matchAll(Object.assign(WORD, { lastIndex: CURL.exec(command)[0].length }))];
  const url = words.find(([word]) => /\/v1\//.test(word) && !word.includes("{\""))?.[0] ?? "";
  const format = FORMATS[/\/(chat\/completions|messages|responses)\b/.exec(url)?.[1]];
  if (inline) return { format, pieces: [{ text: inline[3], start: inline.indices[3][0] }] };
  const at = words.findIndex(([word]) => DATA.test(word)), flag = DATA.exec(words[at]?.[0])?.[0];
  const [word, skipped] = flag === words[at]?.[0] ? [words[at + 1], 0] : [words[at], flag.length];
  if (!flag || !word) throw new Error("The curl command has no body. Paste one with -d, as it is written for bash.");
  const body = word[0].slice(skipped), variable = VARIABLE.exec(body.replaceAll(SINGLE_QUOTED, "$1"));
  if (/^["']?@/.test(body)) throw new Error(`The curl command takes its body from ${body}. Paste what that holds.`);
  if (variable) throw new Error(`The curl command's body has the shell's ${variable[0]}. Put its value in its place.`);
  return { format, pieces: [...unquoted(command, word.index + skipped, word.index + word[0].length)] };
}

function* unquoted(command, at, end) {
  while (at < end) {
    const [pattern, escape, meaning] = QUOTINGS.find(([own]) => Object.assign(own, { lastIndex: at }).test(command));
    const quoted = Object.assign(pattern, { lastIndex: at }).exec(command), start = quoted.indices[1][0];
    let from = 0;
    for (const found of escape ? quoted[1].matchAll(escape) : []) {
      yield { text: quoted[1].slice(from, found.index) + meaning(found[1]), start: start + from };
      from = found.index + found[0].length;
    }
    yield { text: quoted[1].slice(from), start: start + from };
    at = pattern.lastIndex;
  }
}
