// Calls to the service, and what went wrong with one.

import { byId } from "./dom.js";

export class KeyFault extends Error {}
export class ServiceFault extends Error {} // the same call may work later
export class Refusal extends Error {}

export async function call(path, signal, body) {
  const key = byId("key").value.trim();
  if (!key) throw new KeyFault("Paste an API key. `tokentell keys create` makes one, and it stays in this tab.");
  if (!/^[ -~]*$/.test(key)) throw new KeyFault("The API key has a character that no key has.");
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  signal.throwIfAborted();
  if (response?.ok && reply) return reply;
  throw faultOf(response?.status, reply?.error?.message?.replace(/^Failed to deserialize.*?: /, ""));
}

// A reply with no message is not the service's own.
function faultOf(status, message) {
  if (!status) return new ServiceFault("The service cannot be reached. Your input is not at fault.");
  if (status === 413 && !message) return new Refusal("The input is larger than the proxy in front of the service allows.");
  if (!message) return new ServiceFault(`The service is not answering: a proxy in front of it sent HTTP ${status}. Your input is not at fault.`);
  if (status === 401) return new KeyFault(message);
  return status === 429 || status >= 500 ? new ServiceFault(`The service cannot answer now: ${message}`) : new Refusal(message);
}

// A request is sent as it was typed: parsing it here would reorder keys and change numbers.
export function inspect(signal, fields, typed) {
  const added = Object.entries(typed).map(([name, text]) => `,"${name}":${text}`).join("");
  return call("v1/inspect", signal, `${JSON.stringify(fields).slice(0, -1)}${added}}`);
}
