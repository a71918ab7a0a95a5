"""The family of a model that no plugin lists: the first that claims it, or else the generic one."""

from collections.abc import Sequence

from tokentell.options import EngineType, Thinking
from tokentell.plugin import Family, ModelFiles, Options, Renderer, Tokenizer


class ByClaim(Family):
    """Stands in for that family, which is known only once the files are at hand."""

    def __init__(self, families: Sequence[Family], engine: EngineType) -> None:
        self._families = [family for family in families if engine in family.engines]
        self.claimant = Family()

    def tokenizer(self, files: ModelFiles) -> Tokenizer:
        return self.find(files).tokenizer(files)

    def renderer(self, files: ModelFiles) -> Renderer:
        return self.find(files).renderer(files)

    def options(self, thinking: Thinking) -> Options:
        return self.claimant.options(thinking)

    def find(self, files: ModelFiles) -> Family:
        self.claimant = next((family for family in self._families if family.claims(files)), Family())
        self.engines = self.claimant.engines
        return self.claimant
