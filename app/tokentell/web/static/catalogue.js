// The models that a key can count on, and the one that a request is counted on.

import { Refusal, call } from "./api.js";

const counts = (item) => item.endpoints.includes("/v1/inspect");

export class Catalogue {
  #ids = new Map();

  static async load(signal) {
    return new Catalogue((await call("v1/models", signal)).data.filter(counts));
  }

  constructor(items) {
    const smallestFirst = items.toSorted((a, b) => (a.context_window ?? 1e9) - (b.context_window ?? 1e9));
    const loaded = items.filter((item) => item.loaded);
    this.items = items;
    this.fallback = (loaded.find((item) => item.pricing.input_per_million_usd !== null) ?? loaded[0] ?? smallestFirst[0])?.id;
  }

  // Returns the `model` to ask for, which is null where each request keeps its own, and what the user must know of it.
  async choose(signal, chosen, named, namedBefore) {
    const [own, before] = await Promise.all([named, namedBefore].map((name) => this.#idOf(signal, name)));
    const differ = named && namedBefore && (own ?? named) !== (before ?? namedBefore);
    if (differ && own && before && !chosen) return { model: null };
    const model = chosen || own || this.fallback;
    const why = own ? "" : ", which cannot be counted here";
    return {
      model,
      note: named && own !== model && `The request names ${named}${why}. This count is for ${model}, and another model's will differ.`,
      change: differ && `The model changed from ${namedBefore} to ${named}, so nothing would be cached. Below, both are laid out for ${model}.`,
    };
  }

  async #idOf(signal, name) {
    if (name && !this.#ids.has(name)) {
      const item = await call(`v1/models/${encodeURIComponent(name.toWellFormed().slice(0, 300))}`, signal).catch((error) => {
        if (!(error instanceof Refusal)) throw error;
      });
      this.#ids.set(name, item?.endpoints && counts(item) ? item.id : undefined);
    }
    return this.#ids.get(name);
  }
}
