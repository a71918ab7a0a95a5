"""Finding an unknown template's quirks, by trying it on small conversations."""

import re
from collections.abc import Callable

from tokentell.conversation import Conversation, Message, ToolCall
from tokentell.plugin.quirks import Quirks

_FIRST, _SECOND, _THIRD, _FOURTH = "Qx1", "Qx2", "Qx3", "Qx4"
_CALL = ToolCall("a1b2c3d4e", "lookup", {})  # some templates insist on nine letters and digits


def probe_quirks(render: Callable[[Conversation], str]) -> Quirks:
    """`render` gives a conversation's prompt, or nothing if the template raises."""

    def writes(*messages: Message) -> bool:
        """Whether every text is there, in its place, and not inside a Python repr."""
        prompt = render(Conversation(messages))
        texts = [text for message in messages for text in message.texts]
        return re.findall(r"(?<!')Qx\d", prompt) == texts

    user, reply = Message("user", (_FIRST,)), Message("assistant", (_SECOND,))
    result = Message("tool", (_THIRD,), _CALL.name, call_id=_CALL.id)
    return Quirks(
        text_parts=writes(Message("user", (_FIRST, _SECOND)), Message("assistant", (_THIRD, _FOURTH)), user),
        leading_system=writes(Message("system", (_SECOND,)), user),
        later_system=writes(user, reply, Message("system", (_THIRD,)), Message("user", (_FOURTH,))),
        adjacent_users=writes(user, Message("user", (_SECOND,))),
        results=writes(user, Message("assistant", calls=(_CALL,)), result),
        stray_results=writes(user, reply, result),
    )
