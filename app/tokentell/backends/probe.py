"""Finding an unknown template's quirks, by trying it on small conversations.

Every text in them is a mark, such as Qx3. A conversation is fitted to the quirks found so far, and passes
if its marks reach the prompt in order.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from tokentell.conversation import Conversation, Message, Tool, ToolCall
from tokentell.errors import ModelUnavailable, OverLimit, Uncountable
from tokentell.plugin.quirks import Quirks

Render = Callable[[Conversation, Quirks], str]
Messages = tuple[Message, ...]

_MARK = re.compile(r"Qx\d")
_SYSTEM, _USER, _NEXT_USER = Message("system", ("Qx0",)), Message("user", ("Qx1",)), Message("user", ("Qx2",))
_REPLY, _NEXT_REPLY = Message("assistant", ("Qx3",)), Message("assistant", ("Qx4",))
_REMINDER = Message("system", ("Qx8",))
_SCHEMA = {"type": "object", "properties": {"key": {"type": "string", "description": "A key"}}}
_TOOL = Tool("lookupQx9", "Looks a key up", _SCHEMA | {"required": ["key"]})


def _loop(*call_ids: str) -> Messages:
    calls = tuple(ToolCall(id_, _TOOL.name, {"key": f"Qx{5 + n}"}) for n, id_ in enumerate(call_ids))
    results = (Message("tool", (f"Qx{7 + n}",), _TOOL.name, call_id=id_) for n, id_ in enumerate(call_ids))
    return Message("assistant", calls=calls), *results


_CALLING, _RESULT = _LOOP = _loop("abcdefgh1")
_TALKING = replace(_CALLING, parts=("Qx4",), reasoning="Hm")

# A flag gets this value if that mends a failure.
_SPELLINGS = {"optional_reasoning": False, "empty_text_beside_calls": True, "named_results": True}
# A flag is switched off if the template fails one of its conversations. The order matters, since each
# trial is fitted to the flags before it.
_TRIALS: dict[str, list[Messages]] = {
    "adjacent_users": [(_USER, _NEXT_USER)],
    "leading_system": [(_SYSTEM, _USER), (_SYSTEM, _USER, _REPLY, _NEXT_USER)],
    "later_system": [
        (_USER, _REPLY, _REMINDER, _NEXT_USER),
        (_USER, _REPLY, _NEXT_USER, _REMINDER),
        (_SYSTEM, _USER, _REPLY, _REMINDER, _NEXT_USER),
    ],
    "system_alone": [(_SYSTEM,)],
    "stray_results": [(_USER, _REPLY, _RESULT)],
}
# These are switched off only if that mends the failure.
_REMEDIES: dict[str, list[Messages]] = {
    "any_turn_order": [(_USER, *_LOOP, _NEXT_USER), (_USER, _REPLY, _NEXT_REPLY, _NEXT_USER)],
    "any_call_id": [(_USER, *_loop("call_0123456789abcdefghijklmn")), (_USER, *_loop("call_0"))],
    "system_in_loops": [(_SYSTEM, _USER, *_LOOP)],
    "text_beside_calls": [(_USER, _TALKING, _RESULT), (_USER, _TALKING, _RESULT, _REPLY, _NEXT_USER)],
}


def probe_quirks(render: Render, takes_parts: bool) -> dict[bool, Quirks]:
    """Return the quirks with and without tools, since a template, or a second one, may act otherwise then."""
    spelling = _spelling(_Probe(render, ()), _Probe(render, (_TOOL,)), takes_parts)
    return {False: _layout(_Probe(render, ()), spelling), True: _layout(_Probe(render, (_TOOL,)), spelling)}


class _Probe:
    def __init__(self, render: Render, tools: tuple[Tool, ...]) -> None:
        self.render, self.tools = render, tools

    def prompt(self, quirks: Quirks, messages: Messages) -> str:
        """The prompt, or "" if the conversation is refused."""
        try:
            return self.render(quirks.adapt(Conversation(messages, self.tools)), quirks)
        except (Uncountable, OverLimit):
            return ""

    def writes(self, quirks: Quirks, messages: Messages) -> bool:
        """Whether the prompt has every text in order, and the tool and the calls if the template has any.

        The first system text may stand anywhere, since some formats put it in the last user message.
        """
        found = dict.fromkeys(_MARK.findall(self.prompt(quirks, messages)))
        texts = [text for message in messages for text in message.texts]
        others = [call.arguments["key"] for message in messages if quirks.calls for call in message.calls]
        others += ["Qx9"] if self.tools and quirks.tools else []
        others += [texts.pop(0)] if messages[0] is _SYSTEM else []
        return [mark for mark in found if mark in texts] == texts and all(mark in found for mark in others)

    def is_mended(self, quirks: Quirks, mended: Quirks, trials: Iterable[Messages]) -> bool:
        return any(not self.writes(quirks, trial) and self.writes(mended, trial) for trial in trials)


def _spelling(plain: _Probe, with_tools: _Probe, takes_parts: bool) -> Quirks:
    """Find how a message has to be spelled, which every other trial depends on."""
    quirks = Quirks(plain_text=not takes_parts, text_parts=False, empty_text_beside_calls=False)
    candidates = quirks, replace(quirks, plain_text=takes_parts), replace(quirks, optional_system=False)
    if not (working := [own for own in candidates if plain.writes(own, (_USER,))]):
        plain.render(Conversation((_USER,)), quirks)  # if it raises, that is the better message
        raise ModelUnavailable("its chat template does not write a user's text; mend the template")
    quirks = working[0]
    for flag, value in _SPELLINGS.items():
        mended, trials = _with_flag(quirks, flag, value), [(_USER, _REPLY), (_USER, *_LOOP)]
        if any(probe.is_mended(quirks, mended, trials) for probe in (plain, with_tools)):
            quirks = mended
    apart = replace(quirks, text_parts=True)
    parts = Message("user", ("Qx5", "Qx6")), Message("assistant", ("Qx7", "Qx8")), _USER
    is_dumped = re.search("""['"]Qx[5-8]""", plain.prompt(apart, parts))  # as Python or as JSON
    return apart if not (quirks.plain_text or is_dumped) and plain.writes(apart, parts) else quirks


def _layout(probe: _Probe, quirks: Quirks) -> Quirks:
    if probe.is_mended(quirks, with_system := replace(quirks, optional_system=False), [(_USER,)]):
        quirks = with_system  # it writes the tools only in a system message
    loop = probe.prompt(quirks, (_USER, *_LOOP))
    # What the template refuses is not left out: the caller hears of it.
    greeting, calling = probe.prompt(quirks, (_USER,)), loop or probe.prompt(quirks, (_USER, _CALLING))
    quirks = replace(
        quirks,
        tools=not (probe.tools and greeting) or "Qx9" in greeting,
        bare_tools=not probe.tools or bool(_Probe(probe.render, (Tool("f"),)).prompt(quirks, (_USER,))),
        calls=not calling or "Qx5" in calling,
        results="Qx7" in loop,
        reply_needs="" if _opens_reply_after_assistant(probe, quirks) else "user",
    )
    if not greeting:  # it refuses tools, so nothing more can be told
        return quirks
    for flag, trials in _TRIALS.items():
        quirks = _with_flag(quirks, flag, all(probe.writes(quirks, trial) for trial in trials))
    for flag, trials in _REMEDIES.items():
        if probe.is_mended(quirks, mended := _with_flag(quirks, flag, False), trials):
            quirks = mended
    parallel = not quirks.results or probe.writes(quirks, (_USER, *_loop("abcdefgh1", "abcdefgh2")))
    return replace(quirks, parallel_calls=parallel)


def _with_flag(quirks: Quirks, flag: str, value: bool) -> Quirks:
    return replace(quirks, **{flag: value})  # type: ignore[arg-type]


def _opens_reply_after_assistant(probe: _Probe, quirks: Quirks) -> bool:
    """Whether more follows a final assistant message than its end, which it also has before a user's."""
    last, inner = (probe.prompt(quirks, (_USER, _REPLY, *more)) for more in ((), (_NEXT_USER,)))
    return not inner.partition("Qx3")[2].startswith(last.partition("Qx3")[2])
