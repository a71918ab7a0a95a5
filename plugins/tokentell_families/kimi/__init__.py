"""Kimi K2.6 and K3: one vocabulary, and two prompt formats. Only K2.6 has a chat template."""

from tokentell.plugin import Family, Model, ModelFiles, Options, Quirks, Renderer, Thinking, Tokenizer
from tokentell_families.kimi.k2 import K2Renderer
from tokentell_families.kimi.k3 import K3Renderer
from tokentell_families.kimi.tokenizer import K2Tokenizer, K3Tokenizer

_RANKS = {"tiktoken.model": "b6c497a7469b33ced9c38afb1ad6e47f03f5e5dc05f15930799210ec050c5103"}


class Kimi(Family):
    quirks = Quirks(turn_start="<|im_assistant|>", looks_ahead_for=("answer",))
    models = (
        Model(
            "Kimi-K3-3BIT-REAP",
            "moonshotai/Kimi-K3",
            "f831ab66814297da540d832a5235f8e904f29d06",
            files=_RANKS,
            context_window=1_048_576,
            vision=True,
            options={"thinking": (True, False), "thinking_effort": ("max", "high", "low")},
        ),
        Model(
            "Kimi-K2.6-W4A16-AUTOROUND-REAP",
            "moonshotai/Kimi-K2.6",
            "7eb5002f6aadc958aed6a9177b7ed26bb94011bb",
            files={
                **_RANKS,
                "tokenizer_config.json": "12fcab43d2b6068f46769f5ff373960bf7c17a94d7abbc50e2491306b2f6cf58",
                "chat_template.jinja": "8bf859698fd4781c0e1e1c63ce74422aab27e53ccc5f47116317c64cda06132f",
            },
            context_window=262_144,
            vision=True,
            options={"thinking": (True, False), "preserve_thinking": (False, True)},
        ),
    )

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        return K2Tokenizer(files) if _is_k2(files) else K3Tokenizer(files)

    def renderer(self, files: ModelFiles) -> Renderer:
        return K2Renderer(files, self.quirks) if _is_k2(files) else K3Renderer()

    def options(self, thinking: Thinking) -> Options:
        effort = thinking.effort_as("thinking_effort", low="low", medium="high", high="high", max="max")
        return {"thinking": thinking.is_on, **effort}


def _is_k2(files: ModelFiles) -> bool:
    return "chat_template.jinja" in files
