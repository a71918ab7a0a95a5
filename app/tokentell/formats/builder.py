"""The rules that all three formats share, applied as a reader feeds in what it finds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import msgspec
from marshmallow import ValidationError

from tokentell import limits
from tokentell.conversation import (
    SEPARATORS,
    Conversation,
    Image,
    Json,
    Message,
    Part,
    Role,
    Tool,
    ToolCall,
    newest_message,
    with_sorted_keys,
)
from tokentell.errors import Uncountable, Unreadable, Withheld
from tokentell.formats.json_text import count_values, json_or_none
from tokentell.formats.node import Node
from tokentell.formats.pdf import PdfReader

PartReader = Callable[[Node, "ConversationBuilder"], Iterable[Part]]

ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}

_ATTRIBUTION = "x-anthropic-billing-header:"


class ConversationBuilder:
    """Collects the messages and tools that a reader finds, and makes a conversation of them.

    Content that cannot be counted is only noted here, and raised by `conversation()`: a wrong type
    anywhere in the body, or an unknown model, is reported first.
    """

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._tools: list[Tool] = []
        self._deferred: dict[str, Tool] = {}
        self._mentioned: dict[str, str] = {}  # the path of each tool's first reference
        self._called: dict[str, str] = {}
        self._unanswered: dict[str, str] = {}
        self.hosted_tools: list[str] = []  # the types of those that were offered, and are left out
        self.size = limits.Tally()
        self.pdfs = PdfReader(self.size)
        self.depends_on_earlier_items = False  # reading these items alone would give another result
        self.last_mention = ""  # the path of the last reference to a deferred tool
        self._refusal: Uncountable | None = None
        self._unreadable: dict[str, str] = {}  # why, by the part's path

    def read_content(
        self, holder: Node, name: str, read: PartReader, *, in_result: bool = False
    ) -> list[Part]:
        content = holder.fields.get(name)
        if type(content) is str:
            return [content] if content else []
        return self.read_parts(holder.parts(name), read, in_result=in_result)

    def read_parts(self, nodes: Iterable[Node], read: PartReader, *, in_result: bool = False) -> list[Part]:
        parts: list[Part] = []
        for node in nodes:
            try:
                parts += filter(None, read(node, self))
            except ValidationError:
                if not in_result or node.text("type") in ("", "text"):
                    raise
                parts.append(unsupported(node.text("type")))  # such as an image in another API's shape
            except Uncountable as reason:
                kind = node.text("type")
                fault = f"cannot count this `{kind}` part: {reason}"
                if in_result:  # replayed on every later turn, and the caller cannot mend it
                    parts.append(unsupported(kind) + (f" ({reason})" if isinstance(reason, Withheld) else ""))
                elif isinstance(reason, Unreadable):  # likewise, unless it is in the newest message
                    parts.append(UNREADABLE_IMAGE if "image" in kind else UNREADABLE_DOCUMENT)
                    self._unreadable[node.path] = fault
                else:
                    self.refuse(node.path, fault)
        return parts

    def refuse(self, path: str, reason: str) -> None:
        """Note that something cannot be counted. `conversation()` raises the first such refusal."""
        self._refusal = self._refusal or Uncountable(f"{path}: {reason}")

    def call(self, call_id: str, name: str, arguments: str | Json) -> ToolCall:
        if not call_id:
            call_id, self.depends_on_earlier_items = f"call_{self.size.get(limits.CALLS, 0)}", True
        limits.NAME.check(len(name))
        self.size.add(limits.CALLS)
        self.size.add(limits.ARGUMENTS, count_values(parsed := parsed_arguments(arguments)))
        return ToolCall(call_id, name, with_sorted_keys(parsed))

    def image(self, read: Callable[[str], Image], source: str, part: Node) -> Image:
        self.size.add(limits.IMAGES)
        return replace(read(source), path=part.path)

    def add_message(
        self,
        role: Role,
        parts: Sequence[Part],
        path: str,
        name: str = "",
        reasoning: str = "",
        calls: Sequence[ToolCall] = (),
    ) -> None:
        if role == "system":
            parts = _joined(parts if self._messages else _without_attribution(parts), "system")
        if calls:
            limits.CALLS_IN_A_TURN.check(len(calls))
            self._unanswered = {call.id: call.name for call in calls}
            self._called |= self._unanswered
        if parts or calls:
            self.size.add(limits.MESSAGES)
            self._messages.append(Message(role, tuple(parts), name, reasoning, tuple(calls), "", path))

    def add_result(self, call_id: str, parts: Sequence[Part], path: str, name: str = "") -> None:
        # The legacy spelling has no id: it answers the first open call to that function.
        if not call_id and (not name or name in self._unanswered.values()):
            call_id = next((id_ for id_, called in self._unanswered.items() if name in ("", called)), "")
        self._unanswered.pop(call_id, None)
        name = self._called.get(call_id, name)
        self.size.add(limits.MESSAGES)
        self._messages.append(Message("tool", _joined(parts, "tool"), name, "", (), call_id, path))

    def add_tool(self, tool: Tool, *, deferred: bool = False) -> None:
        limits.NAME.check(len(tool.name))
        self.size.add(limits.TOOLS)
        if deferred:
            self._deferred[tool.name] = tool
        else:
            self._tools.append(tool)

    def mention(self, tool_name: str, reference: Node) -> str:
        """Bring a deferred tool in, and return the text that the reference reads as: the tool's name."""
        self._mentioned.setdefault(tool_name, reference.path)
        self.depends_on_earlier_items, self.last_mention = True, reference.path
        return tool_name

    @property
    def first_mentions(self) -> list[str]:
        """The paths of the references that brought a deferred tool in."""
        return [path for name, path in self._mentioned.items() if name in self._deferred]

    def fingerprint(self) -> bytes:
        """A value that two builders share if the same tools and items would give one conversation."""
        return msgspec.json.encode((self._messages, self._mentioned, self.hosted_tools, str(self._refusal)))

    def conversation(self) -> Conversation:
        if self._unreadable and (newest := newest_message(self._messages)):
            for path, fault in self._unreadable.items():
                if path.startswith(f"{newest.path}."):
                    self.refuse(path, fault)
        if self._refusal:
            raise self._refusal
        offered = {tool.name for tool in self._tools}
        found = [self._deferred[n] for n in self._mentioned if n in self._deferred and n not in offered]
        messages = _with_one_leading_system(self._messages) or (Message("user"),)
        tools = (*self._tools, *found)
        hosted = () if tools else tuple(self.hosted_tools)
        return Conversation(messages, tools, size=self.size, only_hosted_tools=hosted)


def refuse_unread_content(message: Node, *others: str) -> None:
    """Refuse a message whose content lies in another API's field, since it would read as empty."""
    fields = message.fields
    for name in others if fields.get("content") else (*others, "parts", "text"):
        if fields.get(name):
            raise message.invalid(name, "Not a field of this format, so its content would be lost.")


def chat_reasoning(message: Node) -> str:
    """Reasoning as Chat Completions spells it, which clients also send in the other formats."""
    return message.text("reasoning_content") or message.text("reasoning")


def unsupported(kind: str) -> str:
    """The text that stands in for content that cannot be counted, where it is not refused."""
    return f"[unsupported content: {kind}]"


UNREADABLE_IMAGE, UNREADABLE_DOCUMENT = unsupported("image"), unsupported("document")


def has_unreadable_part(message: Message) -> bool:
    return message.role == "user" and (
        UNREADABLE_IMAGE in message.parts or UNREADABLE_DOCUMENT in message.parts
    )


def parsed_arguments(arguments: str | Json) -> Json:
    if isinstance(arguments, dict):
        return arguments
    if not arguments or arguments.isspace():
        return {}
    value = json_or_none(arguments)
    return value if type(value) is dict else {"arguments": arguments}


def _without_attribution(parts: Sequence[Part]) -> Sequence[Part]:
    """Drop Claude Code's first line, which changes between requests and means nothing to the model."""
    if not (parts and isinstance(parts[0], str) and parts[0].startswith(_ATTRIBUTION)):
        return parts
    rest = parts[0].partition("\n")[2]
    return [rest, *parts[1:]] if rest else parts[1:]


def _joined(parts: Sequence[Part], role: Role) -> tuple[Part, ...]:
    """Join adjacent texts into one. Images keep their places."""
    if len(parts) < 2:
        return tuple(parts)
    joined: list[Part] = []
    for _, group in groupby(parts, type):
        run = list(group)
        texts = [part for part in run if isinstance(part, str)]
        joined += [SEPARATORS[role].join(texts)] if texts else run
    return tuple(joined)


def _with_one_leading_system(messages: list[Message]) -> tuple[Message, ...]:
    end = next((i for i, message in enumerate(messages) if message.role != "system"), len(messages))
    parts = [part for message in messages[:end] for part in message.parts]
    leading = [replace(messages[0], parts=_joined(parts, "system"))] if parts else []
    return (*leading, *messages[end:])
