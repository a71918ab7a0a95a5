"""GLM-5.2. Its template writes all that a conversation can hold, and drops reasoning once a user speaks."""

from tokentell.plugin import Family, Model, Options, Quirks, Thinking


class GLM(Family):
    quirks = Quirks(turn_start="<|assistant|>", looks_ahead_for=("user",))
    models = (
        Model(
            "GLM-5.2-3BIT-REAP",
            "zai-org/GLM-5.2",
            "cf457fa734ab149ffef225f80893eb38c6ff5cdc",
            files={
                "tokenizer.json": "19e773648cb4e65de8660ea6365e10acca112d42a854923df93db4a6f333a82d",
                "chat_template.jinja": "172dc74a35e1752df75ecfb2b2cf9326d2852bb1379868ebeec9571654489679",
            },
            context_window=1_048_576,
            options={
                "enable_thinking": (True, False),
                "reasoning_effort": ("max", "high"),
                "clear_thinking": (True, False),
            },
        ),
    )

    def options(self, thinking: Thinking) -> Options:
        effort = thinking.effort_as("reasoning_effort", low="high", medium="high", high="high", max="max")
        return {"enable_thinking": thinking.is_on, **effort}
