"""Finding a conversation's texts in its prompt, word for word and in order."""

_MOST_FRUITLESS = 1 << 29  # characters scanned for texts that are not there


class TextSearch:
    """Each search begins where the last text that was found ended, so all of them take one pass."""

    def __init__(self, prompt: str) -> None:
        self.prompt, self.end, self._fruitless = prompt, 0, 0

    def find(self, text: str) -> int | None:
        """The offset of a text without its outer white space, or None if the template changed the text."""
        text = text.strip()
        if not text or self._fruitless > _MOST_FRUITLESS:
            return None
        if (start := self.prompt.find(text, self.end)) < 0:
            self._fruitless += len(self.prompt) - self.end
            return None
        self.end = start + len(text)
        return start
