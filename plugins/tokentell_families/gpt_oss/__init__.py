"""gpt-oss. vLLM passes over its chat template and its tokenizer.json, and uses the Harmony library."""

from importlib.util import find_spec

from tokentell.plugin import (
    Family,
    ModelFiles,
    ModelUnavailable,
    Options,
    Renderer,
    TextOnly,
    Thinking,
    Tokenizer,
)

_NEEDS_EXTRA = "it takes the Harmony library; install that with `pip install 'tokentell[gpt-oss]'`"


class GptOss(Family):
    engines = ("vllm",)

    def claims(self, files: ModelFiles) -> bool:
        if config := files.config:
            return config.get("model_type") == "gpt_oss"
        return "tokenizer.json" in files and b'"<|constrain|>"' in files.path("tokenizer.json").read_bytes()

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        if not find_spec("openai_harmony"):
            if "tokenizer.json" in files:
                return super().tokenizer(files)
            raise ModelUnavailable(_NEEDS_EXTRA)
        from tokentell_families.gpt_oss.harmony import harmony_tokenizer

        return harmony_tokenizer(files)

    def renderer(self, files: ModelFiles) -> Renderer:
        if not find_spec("openai_harmony"):
            raise TextOnly(_NEEDS_EXTRA)
        from tokentell_families.gpt_oss.harmony import HarmonyRenderer

        return HarmonyRenderer()

    def options(self, thinking: Thinking) -> Options:
        if not thinking.is_on:
            return {"reasoning_effort": "low"}  # it cannot be switched off
        return thinking.effort_as("reasoning_effort", low="low", medium="medium", high="high", max="high")
