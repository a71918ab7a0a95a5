// Where a text stops being JSON. Browsers give no position for some faults, such as a comma before a bracket.

const TOKEN = /[ \t\r\n]*(?:([{}[\]:,"])|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null|())/y;
const IN_STRING = /[^"\\\0-\x1f]+|\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;
const CLOSING = { "{": "}", "[": "]" };

// Returns the first fault's `position` and `cause`.
export function jsonFault(text) {
  let end = 0, start, mark;

  function next() {
    TOKEN.lastIndex = end;
    const [whole, punctuation, nothing] = TOKEN.exec(text);
    [start, end] = [end + whole.length - whole.trimStart().length, TOKEN.lastIndex];
    mark = punctuation ?? nothing ?? "value";
  }

  function expect(isThere, what) {
    if (!isThere) throw { position: start, cause: start < text.length ? `${what} should come here` : "it ends too early" };
  }

  function string() {
    for (IN_STRING.lastIndex = end; IN_STRING.test(text); ) end = IN_STRING.lastIndex;
    if (text[end] === '"') return end++;
    throw { position: end, cause: text[end] === "\\" ? "this backslash begins no escape" : "a string must be closed before a new line or a tab" };
  }

  function value() {
    if (mark === '"') string();
    else if (mark in CLOSING) members(CLOSING[mark]);
    else expect(mark === "value", "a value");
    next();
  }

  function members(closing) {
    for (next(); mark !== closing; ) {
      if (closing === "}") {
        expect(mark === '"', "a name in double quotes");
        value();
        expect(mark === ":", "a colon");
        next();
      }
      value();
      if (mark === closing) return;
      expect(mark === ",", `a comma or ${closing}`);
      const comma = start;
      next();
      if (mark === closing) throw { position: comma, cause: "nothing follows this comma" };
    }
  }

  try {
    next();
    value();
    return { position: start, cause: "something follows its end" };
  } catch (fault) {
    return fault instanceof Error ? { position: start, cause: "it is nested too deeply" } : fault;
  }
}
