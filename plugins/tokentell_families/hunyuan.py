"""Hy3. Its template moves a later system message to the top, and opens tool results only after a call."""

from tokentell.plugin import Family, Model, Quirks


class Hunyuan(Family):
    quirks = Quirks(later_system=False, stray_results=False)
    models = (
        Model(
            "Hy3-W8A16",
            "tencent/Hy3",
            "a960ebc3da325ba167f069f76c41eb62c9280d22",
            files={
                "tokenizer.json": None,
                "chat_template.jinja": "7fc351fee674c13754656ba7f33a3ca426bfb7231039f48444360a3f3c5ecf3e",
            },
            context_window=262_144,
            options={"reasoning_effort": ("no_think", "low", "high"), "preserved_thinking": (True, False)},
        ),
    )
