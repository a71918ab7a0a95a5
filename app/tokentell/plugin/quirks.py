"""What a prompt format cannot write, and how a conversation is fitted to it without losing text."""

from dataclasses import dataclass, replace
from typing import Literal

from tokentell.conversation import Conversation, Message, Tool
from tokentell.errors import Uncountable
from tokentell.options import EngineType
from tokentell.plugin import fitting


@dataclass(frozen=True)
class Quirks:
    """What a prompt format can write. The comment on a flag says what happens if it cannot."""

    plain_text: bool = True  # content as a string; else even one text is a list of parts
    text_parts: bool = True  # content as a list of parts; else they are joined by a newline
    leading_system: bool = True  # else it is a user message, as a later one would be
    later_system: bool = True  # else it is a user message <system-reminder>TEXT</system-reminder>
    adjacent_users: bool = True  # else they are one message, joined by a blank line
    parsed_arguments: bool = True  # a call's arguments as a dict; else they are JSON text
    text_beside_calls: bool = True  # else the text is a message of its own, before the calls
    empty_text_beside_calls: bool = True  # else the content is null
    parallel_calls: bool = True  # else a turn with several calls is refused
    results: bool = True  # tool results; else they are refused
    stray_results: bool = True  # a result after a turn that made no call; else it is refused
    named_results: bool = False  # a result is signed with its tool's name
    tools: bool = True  # else a count leaves them out, and a generation is refused
    calls: bool = True  # likewise
    bare_tools: bool = True  # a tool with no description or schema; else it gets empty ones
    any_call_id: bool = True  # else an id is made nine letters and digits
    any_turn_order: bool = True  # else a short message is put in wherever users and answers do not alternate
    system_in_loops: bool = True  # system text where no user speaks last; else it is a user message
    system_alone: bool = True  # system text where no user speaks; else it is a user message
    optional_system: bool = True  # else a conversation that has no system message is given an empty one
    optional_reasoning: bool = True  # else an assistant message that has none is given ""
    writes_tool_choice: bool = False  # the renderer is given it
    writes_response_format: tuple[EngineType, ...] = ()  # likewise, for the engines that write it
    writes_prefill: bool = False  # it ends a prefill itself; else its prompt is cut after the last text
    # The role of the message that must follow a final assistant message, or else no reply is opened.
    reply_needs: Literal["", "user", "system"] = ""
    # What vLLM does with `continue_final_message`. Unless it obeys, it is told where to cut the prompt.
    prefill: Literal["obeys", "ignores", "refuses"] = "obeys"

    # The markup that opens every assistant turn, given only if the format lays out a turn with no
    # regard to earlier ones. Settled turns are then prepared once.
    turn_start: str = ""
    # What it may look for in later turns: a user message, and an assistant's with no calls.
    looks_ahead_for: tuple[Literal["user", "answer"], ...] = ("user", "answer")

    @property
    def left_out(self) -> list[str]:
        """Which of "tools" and "calls" the format has no place for."""
        return [name for name in ("tools", "calls") if not getattr(self, name)]

    def adapt(self, conversation: Conversation) -> Conversation:
        """Fit a conversation to the format, or raise `Uncountable` for what it cannot write."""
        messages: list[Message] = []
        after_calls = False
        for message in conversation.messages:
            if message.role == "assistant":
                after_calls = bool(message.calls)
                if len(message.calls) > 1 and not self.parallel_calls:
                    raise _cannot_write(message, "several calls in one turn")
                if message.calls and message.parts and not self.text_beside_calls:
                    messages.append(replace(message, calls=()))
                    message = replace(message, parts=(), reasoning="")
            elif message.role == "tool":
                self._check_result(message, after_calls)
            elif message.role == "system" and not self._writes_system(conversation, is_later=bool(messages)):
                message = fitting.as_reminder(message)
            messages.append(message if self.any_call_id else fitting.with_short_ids(message))
        if not (self.optional_system or messages[0].role == "system"):
            messages.insert(0, Message("system"))
        if not self.adjacent_users:
            messages = list(fitting.merged(messages))
        if not self.any_turn_order:
            messages = list(fitting.alternating(messages))
        tools = conversation.tools if self.bare_tools else tuple(map(Tool.filled_in, conversation.tools))
        return Conversation(tuple(messages), tools)

    def _writes_system(self, conversation: Conversation, is_later: bool) -> bool:
        if not (self.system_alone or is_later or any(m.role == "user" for m in conversation.messages)):
            return False
        has_place = self.later_system if is_later else self.leading_system
        return has_place and (self.system_in_loops or conversation.messages[-1].role == "user")

    def _check_result(self, result: Message, after_calls: bool) -> None:
        if not self.results:
            raise _cannot_write(result, "a tool result")
        if not (after_calls or self.stray_results):
            raise stray_result(result)


def stray_result(result: Message) -> Uncountable:
    """The error for a tool result that answers no call."""
    return Uncountable(
        f"{result.path}: this tool result answers no call of the assistant message before it, "
        "and this model's format cannot write such a result"
    )


def _cannot_write(message: Message, what: str) -> Uncountable:
    return Uncountable(f"{message.path}: this model's chat template cannot write {what}")
