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


class Fingerprint(NamedTuple):
    model: str
    template_options: bytes
    tool_choice: bytes
    response_format: bytes
    tokens: int
    blocks: tuple[bytes, ...]
    tools: tuple[bytes, ...]
    messages: list[MessageHashes]
