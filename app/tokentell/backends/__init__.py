"""The tokenizer backends and the Jinja renderer, which implement the interfaces in `tokentell.plugin`."""

import tokentell.plugin  # noqa: F401 (it re-exports these modules' classes, so it has to load first)
