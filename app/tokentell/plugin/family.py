"""What a plugin is."""

from collections.abc import Sequence
from typing import get_args

from tokentell.backends.config import CONFIG_FILES
from tokentell.backends.fast_tokenizer import FastTokenizer
from tokentell.backends.sentencepiece_tokenizer import SentencePieceTokenizer
from tokentell.backends.template import TemplateRenderer
from tokentell.errors import ModelUnavailable
from tokentell.options import EngineType, Thinking
from tokentell.plugin.model import Model, ModelFiles
from tokentell.plugin.quirks import Quirks
from tokentell.plugin.renderer import Options, Renderer
from tokentell.plugin.tokenizer import Tokenizer

_BACKENDS: dict[str, type[Tokenizer]] = {
    "tokenizer.json": FastTokenizer,
    "tokenizer.model": SentencePieceTokenizer,
    "spiece.model": SentencePieceTokenizer,
}


class Family:
    """Models that share a tokenizer backend and a prompt format.

    The entry-point group `tokentell.families` names subclasses. The defaults serve a model laid out
    as transformers saves one, so most need only `models`.
    """

    models: Sequence[Model] = ()
    quirks: Quirks | None = None  # of the pinned template; None finds them by trial
    engines: Sequence[EngineType] = get_args(EngineType)  # that write the same prompt as its renderer

    def claims(self, files: ModelFiles) -> bool:
        """Whether a model that no plugin lists, such as one that the operator adds, is of this family."""
        return False

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        """Load the tokenizer. That is done apart from the renderer, since counting text needs no template."""
        for name, backend in _BACKENDS.items():
            if name in files:
                return files.shared(backend, name, *(config for config in CONFIG_FILES if config in files))
        for name in files.glob("*.gguf"):
            raise ModelUnavailable(
                f"it has only {name}, and a GGUF's tokenizer is not read. Name the repository that it was "
                "converted from, or put that one's tokenizer and chat template beside it"
            )
        raise ModelUnavailable(
            f"it has none of {', '.join(_BACKENDS)}; check its repository, folder or Model.files"
        )

    def renderer(self, files: ModelFiles) -> Renderer:
        return TemplateRenderer(files, self.quirks)

    def options(self, thinking: Thinking) -> Options:
        """The template options that a caller's thinking switch stands for."""
        return {"enable_thinking": thinking.is_on}
