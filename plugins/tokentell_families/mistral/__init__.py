"""Mistral's models in their own format. vLLM passes over their chat templates, and uses mistral-common."""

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

_NEEDS_EXTRA = "it takes the mistral-common library; install that with `pip install 'tokentell[mistral]'`"


class Mistral(Family):
    engines = ("vllm",)

    def claims(self, files: ModelFiles) -> bool:
        """vLLM does use the template of a copy whose weights are only in transformers' format."""
        if not _vocabulary(files):
            return False
        return bool(files.glob("consolidated*.safetensors")) or not files.glob("*.safetensors")

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        if not find_spec("mistral_common"):
            if "tokenizer.json" in files:
                return super().tokenizer(files)
            raise ModelUnavailable(_NEEDS_EXTRA)
        from tokentell_families.mistral.vocabulary import mistral_tokenizer

        return mistral_tokenizer(files, _vocabulary(files))

    def renderer(self, files: ModelFiles) -> Renderer:
        if not find_spec("mistral_common"):
            raise TextOnly(_NEEDS_EXTRA)
        from tokentell_families.mistral.prompt import MistralRenderer
        from tokentell_families.mistral.vocabulary import load

        return MistralRenderer(load(files, _vocabulary(files)))

    def options(self, thinking: Thinking) -> Options:
        if not thinking.is_on:
            return {"reasoning_effort": "none"}
        return {"reasoning_effort": thinking.effort or "high"}


def _vocabulary(files: ModelFiles) -> str:
    return "tekken.json" if "tekken.json" in files else max(files.glob("tokenizer.model.v*"), default="")
