"""The interface of a prompt format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tokentell.conversation import Conversation
from tokentell.plugin.quirks import Quirks
from tokentell.plugin.tokenizer import Segment

Options = Mapping[str, Any]


class Renderer(ABC):
    """Lays a conversation out as a model's prompt."""

    quirks = Quirks()
    option_names: Collection[str] | None = None  # the options that it reads, where it can tell

    def adapt(self, conversation: Conversation) -> Conversation:
        """The conversation as this format can write it. Images stay."""
        return self.quirks.adapt(conversation)

    def engine_options(self, options: Options) -> Options:
        """The template options as the engine is sent them."""
        return options

    @abstractmethod
    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        """Write an adapted conversation's prompt, up to where the reply begins. Images leave no trace."""
