"""Laguna S 2.1. Its template writes a list of parts as nothing."""

from tokentell.plugin import Family, Model, Quirks


class Laguna(Family):
    quirks = Quirks(text_parts=False, turn_start="<assistant>", looks_ahead_for=())
    models = (
        Model(
            "Laguna-S-2.1-W4A16-AUTOROUND-REAP",
            "poolside/Laguna-S-2.1",
            "0f573140834b11cfac0c2af97a101a7a69a13e22",
            files={
                "tokenizer.json": None,
                "chat_template.jinja": "444819b8ad4612870827ac05b9147fe9e3344d3850cae8c2790898fc514099ff",
            },
            context_window=262_144,
            options={"enable_thinking": (True, False), "preserve_thinking": (False, True)},
        ),
    )
