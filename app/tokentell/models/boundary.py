"""Where a prompt can be cut between two turns with no token changing."""

from typing import NamedTuple

from tokentell.plugin import Prompt, Tokenizer


class TurnBoundary(NamedTuple):
    """Finds the cuts in a prompt: before the first added token in the markup that opens an assistant's turn.

    A tokenizer matches added tokens before anything else, so the text on each side is encoded alike with
    and without the other.
    """

    markup: str
    lead: int  # characters of the markup before that token

    def first_in(self, text: str) -> int:
        """The offset of the first cut, or -1."""
        return self._cut(text.find(self.markup))

    def last_in(self, text: str, start: int = 0, end: int | None = None) -> int:
        """The offset of the last cut, or -1."""
        return self._cut(text.rfind(self.markup, start, end))

    def _cut(self, found: int) -> int:
        return found + self.lead if found >= 0 else -1


def turn_boundary(tokenizer: Tokenizer, markup: str, greeting: Prompt) -> TurnBoundary | None:
    """Return the boundary that this markup gives, or None if a cut there would not be safe.

    It is safe if the markup holds an added token, no other can reach into it, and it opens a reply too.
    `greeting` is the prompt of a conversation with no assistant message.
    """
    tokens = tokenizer.added_tokens
    leads = [markup.index(token) for token in tokens if token in markup]
    is_overlapped = any(
        markup.startswith(token[start:]) or token.startswith(markup, start)
        for token in tokens
        for start in range(1, len(token))
    )
    opens_reply = "".join(segment.text for segment in greeting).count(markup) == 1
    return TurnBoundary(markup, min(leads)) if leads and opens_reply and not is_overlapped else None
