"""The interface of a prompt format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tokentell.conversation import Conversation, Json
from tokentell.plugin.quirks import Quirks
from tokentell.plugin.tokenizer import Segment

Options = Mapping[str, Any]


class Renderer(ABC):
    """Lays a conversation out as a model's prompt."""

    quirks = Quirks()
    option_names: Collection[str] | None = None  # the options that it reads, where it can tell
    writes_finished = False  # it opens no reply after a `finished` conversation; else one is refused

    def quirks_for(self, conversation: Conversation) -> Quirks:
        """Override it where they depend on whether there are tools. The spelling stays that of `quirks`."""
        return self.quirks

    def adapt(self, conversation: Conversation) -> Conversation:
        """The conversation as this format can write it. Images stay."""
        return self.quirks_for(conversation).adapt(conversation)

    def left_out(self, conversation: Conversation) -> list[str]:
        """Which of "tools" and "calls" the conversation has, and its prompt will lack."""
        return [
            name
            for name in self.quirks_for(conversation).left_out
            if (conversation.tools if name == "tools" else any(m.calls for m in conversation.messages))
        ]

    def engine_fields(self, options: Options) -> Json:
        """The fields of the engine's request that give it these template options."""
        return {"chat_template_kwargs": options}

    @abstractmethod
    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        """Write an adapted conversation's prompt, up to where the reply begins. Images leave no trace."""
