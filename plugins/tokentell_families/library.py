"""A base for the families that vLLM lays out with their maker's library, which is an extra here."""

from abc import ABC, abstractmethod
from importlib.util import find_spec

from tokentell.plugin import Family, ModelFiles, ModelUnavailable, Renderer, TextOnly, Tokenizer


class OnLibrary(Family, ABC):
    """Without the library, text still counts from tokenizer.json."""

    engines = ("vllm",)
    module: str  # the library's
    extra: str  # that installs it

    @abstractmethod
    def library_tokenizer(self, files: ModelFiles) -> Tokenizer: ...

    @abstractmethod
    def library_renderer(self, files: ModelFiles) -> Renderer: ...

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        if find_spec(self.module):
            return self.library_tokenizer(files)
        if "tokenizer.json" not in files:
            raise ModelUnavailable(self._remedy)
        return super().tokenizer(files)

    def renderer(self, files: ModelFiles) -> Renderer:
        if not find_spec(self.module):
            raise TextOnly(self._remedy)
        return self.library_renderer(files)

    @property
    def _remedy(self) -> str:
        return f"it takes its maker's library; install that with `pip install 'tokentell[{self.extra}]'`"
