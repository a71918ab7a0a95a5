"""NFC as inference engines do it.

tokenizers 1.x has newer Unicode tables than the 0.x that engines run, which takes the marks below
for plain letters and so neither reorders nor composes across them.
"""

import re

from tokenizers import Regex, normalizers

_LATE_MARKS = (
    "[\u07fd\u0897-\u089f\u08ca-\u08d3\u09fe\u0c3c\u0d3b\u0d3c\u0eba\u1715\u1abf-\u1add\u1ae0-\u1aeb"
    "\u1df6-\u1dfa\ua82c\U00010d24-\U00010d27\U00010d69-\U00010d6d\U00010eab\U00010eac\U00010efa\U00010efb"
    "\U00010efd-\U00010eff\U00010f46-\U00010f50\U00010f82-\U00010f85\U00011070\U0001133b\U000113c2"
    "\U000113ce-\U000113d0\U0001145e\U00011839\U0001183a\U0001193d\U0001193e\U00011943\U000119e0\U00011a34"
    "\U00011a47\U00011a99\U00011d42\U00011d44\U00011d45\U00011d97\U00011f41\U00011f42\U0001611e\U0001612f"
    "\U00016d67\U00016ff0\U00016ff1\U0001e08f\U0001e130-\U0001e136\U0001e2ae\U0001e2ec-\U0001e2ef"
    "\U0001e4ec-\U0001e4ef\U0001e5ee\U0001e5ef\U0001e6e3\U0001e6e6\U0001e6ee\U0001e6ef\U0001e6f5]"
)
_LATE_MARK = re.compile(_LATE_MARKS)
# One range past U+FFFF: the regular expression engine tries each of those in turn for every character.
_PERHAPS_LATE = re.compile(_LATE_MARKS.partition("\U00010d24")[0] + "\U00010d24-\U0001e6f5]")
_ASCII = bytes(range(128))
_FENCE = "\u034f"  # the combining grapheme joiner: nothing is reordered or composed across it


def has_late_mark(text: str) -> bool:
    if text.isascii():
        return False
    rest = text.encode().translate(None, _ASCII).decode()  # far quicker than searching the ASCII too
    return bool(_PERHAPS_LATE.search(rest) and _LATE_MARK.search(rest))


def older_nfc() -> normalizers.Normalizer:
    """Ten times slower than plain NFC, so only for text that has a late mark."""
    return normalizers.Sequence(
        [
            normalizers.Replace(Regex(f"(?={_LATE_MARKS})|(?<={_LATE_MARKS})"), _FENCE),
            normalizers.NFC(),
            normalizers.Replace(Regex(f"{_FENCE}(?={_LATE_MARKS})|(?<={_LATE_MARKS}){_FENCE}"), ""),
        ]
    )
