"""Mistral's models in their own format. vLLM passes over their chat templates, and uses mistral-common."""

from tokentell.plugin import ModelFiles, Options, Renderer, Thinking, Tokenizer
from tokentell_families.library import OnLibrary


class Mistral(OnLibrary):
    module, extra = "mistral_common", "mistral"

    def claims(self, files: ModelFiles) -> bool:
        """vLLM does use the template of a copy whose weights are only in transformers' format."""
        if not _vocabulary(files):
            return False
        return bool(files.glob("consolidated*.safetensors")) or not files.glob("*.safetensors")

    def library_tokenizer(self, files: ModelFiles) -> Tokenizer:
        from tokentell_families.mistral.vocabulary import mistral_tokenizer

        return mistral_tokenizer(files, _vocabulary(files))

    def library_renderer(self, files: ModelFiles) -> Renderer:
        from tokentell_families.mistral.prompt import MistralRenderer
        from tokentell_families.mistral.vocabulary import load

        return MistralRenderer(load(files, _vocabulary(files)))

    def options(self, thinking: Thinking) -> Options:
        if not thinking.is_on:
            return {"reasoning_effort": "none"}
        return {"reasoning_effort": thinking.effort or "high"}


def _vocabulary(files: ModelFiles) -> str:
    return "tekken.json" if "tekken.json" in files else max(files.glob("tokenizer.model.v*"), default="")
