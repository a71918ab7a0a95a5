"""Rendering a conversation as its engine will."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate

from tokentell.conversation import Conversation, Tool
from tokentell.models.served import ServedModel
from tokentell.plugin import Prompt, Segment
from tokentell.prompts.final_message import as_finished, can_continue, render_prefill, with_reply_opened
from tokentell.prompts.options import ResolvedOptions


class Rendered:
    """A conversation's prompt. `text` is its segments joined, and offsets count its characters."""

    def __init__(self, model: ServedModel, conversation: Conversation, options: ResolvedOptions) -> None:
        self.model, self.options, self.given = model, options, conversation
        adapted = model.renderer.adapt(conversation)
        if options.tool_choice or options.response_format:
            is_written = model.renderer.quirks.writes_tool_choice and adapted.tools
            choice = options.tool_choice if is_written else None
            adapted = replace(adapted, tool_choice=choice, response_format=options.response_format)
        self.ends_as_given = True  # with the opening of a reply, straight after the last message
        if adapted.ends_with_assistant or options.finished:
            adapted = self._with_ending(adapted)
        self.conversation = adapted
        if adapted.prefill and not model.renderer.quirks.writes_prefill:
            self.segments = render_prefill(model.renderer, adapted, options.template)
        else:
            self.segments = model.renderer.render(adapted, options.template)
        self.text = joined(self.segments)
        self._ends: list[int] = []  # of the segments

    def between(self, start: int, end: int) -> Prompt:
        """The segments from one offset to another."""
        if start == 0 and end == len(self.text):
            return self.segments
        ends = self._ends = self._ends or list(accumulate([len(text) for text, _ in self.segments]))
        first, last = bisect_right(ends, start), bisect_left(ends, end)
        pieces = list(self.segments[first : last + 1]) if start < end else []
        for index in {first, last} if pieces else ():
            text, special = self.segments[index]
            offset = ends[index] - len(text)
            pieces[index - first] = Segment(text[max(start - offset, 0) : end - offset], special)
        return pieces

    def _with_ending(self, adapted: Conversation) -> Conversation:
        if self.options.finished:
            ended = as_finished(adapted, self.model.renderer)
        elif self.options.prefill and can_continue(adapted):
            ended = replace(adapted, prefill=True)
        else:
            ended = with_reply_opened(adapted, self.model.renderer.quirks_for(adapted), self.options.engine)
        self.ends_as_given = ended is adapted
        return ended


def render(model: ServedModel, conversation: Conversation, options: ResolvedOptions) -> Rendered:
    """Render a whole conversation, with the tools that its engine will be sent."""
    if (tools := tools_to_send(model, conversation.tools, options)) is not conversation.tools:
        conversation = Conversation(conversation.messages, tools)
    return Rendered(model, conversation, options)


def tools_to_send(model: ServedModel, tools: tuple[Tool, ...], options: ResolvedOptions) -> tuple[Tool, ...]:
    """The tools that the engine will render. Only those are sent, so it cannot render others.

    SGLang drops every tool that `tool_choice` rules out, unless the format writes the choice instead.
    llama.cpp cannot force a tool by name, so it is sent that one alone, and a call is required.
    vLLM writes null for a missing description or schema. The other engines vary, so they are sent one.
    """
    if options.engine == "vllm":
        return tools
    if options.engine == "llama.cpp" or not model.renderer.quirks.writes_tool_choice:
        match options.tool_choice:
            case "none" if options.engine == "sglang":
                tools = ()
            case {"function": {"name": forced}}:
                tools = tuple(tool for tool in tools if tool.name == forced)
    return tuple(map(Tool.filled_in, tools))


def joined(prompt: Prompt) -> str:
    return "".join([segment.text for segment in prompt])
