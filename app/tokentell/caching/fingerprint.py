"""What is kept of a request to explain a later cache miss: salted hashes, and no text."""

from typing import Literal, NamedTuple

from tokentell.conversation import Role


class MessageHashes(NamedTuple):
    """One message as the prompt has it, and as the request gave it. A hash of nothing is empty."""

    role: Role | Literal["end"]  # the last of a prompt's hashes are for what follows its last text
    framing: bytes  # the prompt from the previous text that was found up to this message's
    written: bytes = b""  # its text in the prompt; empty if it was not found there
    content: bytes = b""  # its role, name, texts and calls
    reasoning: bytes = b""
    images: tuple[bytes, ...] = ()  # each with its place among the parts
    has_reasoning: bool = False  # inside its text too
    path: str = ""  # where the request had it


class Fingerprint(NamedTuple):
    model: str
    template_options: bytes
    tool_choice: bytes
    response_format: bytes
    tokens: int
    blocks: tuple[bytes, ...]
    tools: tuple[bytes, ...]
    messages: list[MessageHashes]
    tool_paths: tuple[str, ...] = ()
    system_outline: bytes = b""  # the system text, less what a clock or an id in it would change

    @property
    def system(self) -> bytes:
        return self.messages[0].content if self.messages[0].role == "system" else b""

    @property
    def history(self) -> list[MessageHashes]:
        """The messages after the system text, less a final assistant's, which the reply goes on from."""
        messages = self.messages[bool(self.system) : -1]
        return messages[:-1] if messages and messages[-1].role == "assistant" else messages
