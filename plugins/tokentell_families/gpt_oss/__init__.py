"""gpt-oss. vLLM passes over its chat template and its tokenizer.json, and uses the Harmony library."""

from tokentell.plugin import ModelFiles, Options, Renderer, Thinking, Tokenizer
from tokentell_families.library import OnLibrary


class GptOss(OnLibrary):
    module, extra = "openai_harmony", "gpt-oss"

    def claims(self, files: ModelFiles) -> bool:
        if config := files.config:
            return config.get("model_type") == "gpt_oss"
        return "tokenizer.json" in files and b'"<|constrain|>"' in files.path("tokenizer.json").read_bytes()

    def library_tokenizer(self, files: ModelFiles) -> Tokenizer:
        from tokentell_families.gpt_oss.harmony import harmony_tokenizer

        return harmony_tokenizer(files)

    def library_renderer(self, files: ModelFiles) -> Renderer:
        from tokentell_families.gpt_oss.harmony import HarmonyRenderer

        return HarmonyRenderer()

    def options(self, thinking: Thinking) -> Options:
        if not thinking.is_on:
            return {"reasoning_effort": "low"}  # it cannot be switched off
        return thinking.effort_as("reasoning_effort", low="low", medium="medium", high="high", max="high")
