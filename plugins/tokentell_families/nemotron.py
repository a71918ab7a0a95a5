"""Nemotron 3 Ultra. Its template prints a list of parts as a Python repr."""

from tokentell.plugin import Family, Model, Options, Quirks, Thinking


class Nemotron(Family):
    quirks = Quirks(text_parts=False, turn_start="<|im_start|>assistant", looks_ahead_for=("user",))
    models = (
        Model(
            "Nemotron3Ultra-3BIT-REAP",
            "nvidia/NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16",
            "77df655d5e9f8362164ed14dd8b48f8bce657498",
            files={
                "tokenizer.json": "623c34567aebb18582765289fbe23d901c62704d6518d71866e0e58db892b5b7",
                "chat_template.jinja": "82753bef5cedc4932c1ed509b5c9a12be680fd86d1adb65bc3f7398d11c8eebc",
            },
            context_window=262_144,
            options={
                "enable_thinking": (True, False),
                "medium_effort": (False, True),
                "truncate_history_thinking": (True, False),
            },
        ),
    )

    def options(self, thinking: Thinking) -> Options:
        effort = thinking.effort_as("medium_effort", low=True, medium=True, high=False, max=False)
        return {"enable_thinking": thinking.is_on, **effort}
