"""MiniMax-M3. Its template drops a later system message, and raises on a result that follows no call."""

from tokentell.plugin import Family, Model, Options, Quirks, Thinking


class MiniMax(Family):
    quirks = Quirks(later_system=False, stray_results=False, turn_start="\n]~b]ai", looks_ahead_for=())
    models = (
        Model(
            "MiniMax-M3-3BIT-REAP",
            "MiniMaxAI/MiniMax-M3",
            "f0e1c1e04d40177e4673a22097036854f536e9c0",
            files={
                "tokenizer.json": "bb1f1626cf01448f1e3b6036d0a061ffc66c91d9046aada14ea23a5441b5ad6e",
                "chat_template.jinja": "11421244f67553498e5c8112dae02802025bcc4305ec45ad380af95c96f9fe64",
            },
            context_window=1_048_576,
            vision=True,
            options={"thinking_mode": ("adaptive", "enabled", "disabled"), "model_identity": None},
        ),
    )

    def options(self, thinking: Thinking) -> Options:
        return {"thinking_mode": {"off": "disabled", "on": "enabled", "adaptive": "adaptive"}[thinking.mode]}
