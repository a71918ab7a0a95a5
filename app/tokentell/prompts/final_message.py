"""How a conversation ends after an assistant's message: it is continued, answered again, or finished."""

from dataclasses import replace

from tokentell.conversation import Conversation, Image
from tokentell.errors import Uncountable
from tokentell.options import EngineType
from tokentell.plugin import Prompt, Quirks, Renderer, Segment
from tokentell.plugin.fitting import GO_ON
from tokentell.plugin.renderer import Options
from tokentell.prompts.marks import mark

_END = mark(0)


def can_continue(conversation: Conversation) -> bool:
    """Whether the last message is an assistant's text. A turn that has calls is over."""
    last = conversation.messages[-1]
    return last.role == "assistant" and bool(last.texts) and not last.calls


def with_reply_opened(conversation: Conversation, quirks: Quirks, engine: EngineType) -> Conversation:
    """Add a user's word after a finished turn, where the engine would not open a reply without one.

    llama.cpp would continue the turn, and SGLang would give it to the user.
    """
    if engine == "vllm" and quirks.reply_needs != "user":
        return conversation
    return replace(conversation, messages=(*conversation.messages, GO_ON))


def as_finished(conversation: Conversation, renderer: Renderer) -> Conversation:
    """Mark a conversation as having no reply opened, unless the renderer would open one regardless."""
    if not renderer.writes_finished:
        raise Uncountable("add_generation_prompt: this model's plugin always opens a reply")
    return replace(conversation, finished=True)


def render_prefill(renderer: Renderer, conversation: Conversation, options: Options) -> Prompt:
    """Render a prompt up to the end of its last text, which is found by a mark after it.

    A format that trims the space after the mark would have trimmed the text's own, as transformers reasons.
    """
    *earlier, last = conversation.messages
    *texts, final = (part for part in last.parts if not isinstance(part, Image))
    marked = replace(conversation, messages=(*earlier, replace(last, parts=(*texts, f"{final}{_END} "))))
    segments = renderer.render(marked, options)
    for index, (text, special) in reversed(list(enumerate(segments))):
        before, found, after = text.rpartition(_END)
        if found:
            return [*segments[:index], Segment(before if after.startswith(" ") else before.rstrip(), special)]
    raise Uncountable(f"{last.path}: this model's format does not write this text, so it cannot be continued")
