"""What a prompt format cannot write, and how a conversation is fitted to it without losing text."""

from dataclasses import dataclass, replace

from tokentell.conversation import Conversation, Message
from tokentell.errors import Uncountable


@dataclass(frozen=True)
class Quirks:
    """Each field is something that a format can write. Set to False what yours cannot."""

    text_parts: bool = True  # content as a list of parts; else they are joined by a newline
    leading_system: bool = True  # else it is a user message, as a later one would be
    later_system: bool = True  # else it is a user message <system-reminder>TEXT</system-reminder>
    adjacent_users: bool = True  # else they are one message, joined by a blank line
    results: bool = True  # tool results; else they are refused
    stray_results: bool = True  # a result after a turn that made no call; else it is refused

    def adapt(self, conversation: Conversation) -> Conversation:
        messages: list[Message] = []
        after_calls = False
        for message in conversation.messages:
            if message.role == "assistant":
                after_calls = bool(message.calls)
            elif message.role == "tool":
                self._check_result(message, after_calls)
            elif message.role == "system" and not (self.later_system if messages else self.leading_system):
                message = _as_reminder(message)
            if not self.adjacent_users and messages and messages[-1].role == message.role == "user":
                message = _merged(messages.pop(), message)
            messages.append(message)
        return Conversation(tuple(messages), conversation.tools)

    def _check_result(self, result: Message, after_calls: bool) -> None:
        if not self.results:
            raise Uncountable(f"{result.path}: this model's chat template cannot write a tool result")
        if not (after_calls or self.stray_results):
            raise stray_result(result)


def stray_result(result: Message) -> Uncountable:
    return Uncountable(
        f"{result.path}: this tool result answers no call of the assistant message before it, "
        "and this model's format cannot write such a result"
    )


def _as_reminder(message: Message) -> Message:
    text = f"<system-reminder>\n{message.text}\n</system-reminder>"
    return replace(message, role="user", parts=(text, *message.images))


def _merged(first: Message, second: Message) -> Message:
    return replace(first, parts=(f"{first.text}\n\n{second.text}", *first.images, *second.images))
