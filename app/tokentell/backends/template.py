"""A prompt format given as a Jinja chat template."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from tokentell.backends.config import CONFIG, CONFIG_FILES, TokenizerConfig
from tokentell.backends.probe import probe_quirks
from tokentell.backends.spelling import as_vllm_gives, chat_message, template_tool
from tokentell.conversation import Conversation, Json, Message
from tokentell.errors import ModelUnavailable, OverLimit, Uncountable
from tokentell.plugin.model import ModelFiles
from tokentell.plugin.quirks import Quirks
from tokentell.plugin.renderer import Options, Renderer
from tokentell.plugin.tokenizer import Segment

TEMPLATE = "chat_template.jinja"
_TOOL_TEMPLATE, _PROCESSOR_TEMPLATE = "additional_chat_templates/tool_use.jinja", "chat_template.json"
TEMPLATE_FILES = (TEMPLATE, _TOOL_TEMPLATE, _PROCESSOR_TEMPLATE)

_GIVEN_BY_US = {"messages", "tools", "documents", "add_generation_prompt", "raise_exception", "strftime_now"}


class TemplateRenderer(Renderer):
    """Renders a conversation with the model's chat template.

    `quirks` describe the pinned template. Those of any other are found by trying it.
    """

    writes_finished = True

    def __init__(self, files: ModelFiles, quirks: Quirks | None = None) -> None:
        from tokentell.backends import jinja  # slow to import, and a text needs no template

        config = TokenizerConfig(files.path(name) for name in CONFIG_FILES if name in files)
        self._fixed: Json = {"documents": None, **config.named_tokens}
        plain, for_tools = _sources(files, config)
        compiled = {source: jinja.ChatTemplate(source) for source in {plain, for_tools}}
        self._templates = {False: compiled[plain], True: compiled[for_tools]}  # by whether there are tools
        self._probed: dict[bool, Quirks] = {}
        self._declared = None  # the quirks of a pinned template
        if quirks and plain == for_tools and files.is_pinned(TEMPLATE if TEMPLATE in files else CONFIG):
            tools, calls = quirks.tools and "tools" in plain, quirks.calls and "tool_calls" in plain
            self.quirks = self._declared = replace(quirks, tools=tools, calls=calls)
        else:
            trial = partial(self._try, files.model.default_options)
            self._probed = probe_quirks(trial, self._templates[False].takes_parts)
            self.quirks = self._probed[True]

    @cached_property
    def option_names(self) -> set[str]:  # type: ignore[override]
        return {name for own in set(self._templates.values()) for name in own.variables} - _GIVEN_BY_US

    @property
    def forced_format(self) -> str:
        """The content format that vLLM has to be told, if the one that it picks loses the text."""
        if self._declared or self.quirks.plain_text != self._templates[False].takes_parts:
            return ""
        return "string" if self.quirks.plain_text else "openai"

    def quirks_for(self, conversation: Conversation) -> Quirks:
        return self._probed.get(bool(conversation.tools), self.quirks)

    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        template, plain = self._templates[bool(conversation.tools)], self._templates[False]
        variables: Json = self._fixed | dict(options) | self.variables(conversation)
        if template is not plain and template.takes_parts != plain.takes_parts:
            variables["messages"] = [as_vllm_gives(m, template.takes_parts) for m in variables["messages"]]
        try:
            return [Segment(template.render(variables))]
        except OverLimit:
            raise
        except Exception as error:  # a template is foreign code, and raises what it likes
            raise Uncountable(f"this model's chat template refuses the conversation: {error}") from error

    def variables(self, conversation: Conversation) -> Json:
        """What the template is given. Override it to add more."""
        return {
            "messages": [self.message(message) for message in conversation.messages],
            "tools": list(map(template_tool, conversation.tools)) or None,
            "add_generation_prompt": not (conversation.prefill or conversation.finished),
        }

    def message(self, message: Message) -> Json:
        """One message, as the template is given it. Override it to change the spelling."""
        spelled = chat_message(message, self.quirks)
        return spelled if self._declared else as_vllm_gives(spelled, not self.quirks.plain_text)

    def _try(self, options: Options, conversation: Conversation, quirks: Quirks) -> str:
        self.quirks = quirks
        return self.render(conversation, options)[0].text


def _sources(files: ModelFiles, config: TokenizerConfig) -> tuple[str, str]:
    """The templates for a conversation without tools and for one with them, chosen as vLLM chooses."""
    if TEMPLATE in files:
        names = {"default": TEMPLATE, "tool_use": _TOOL_TEMPLATE}
        own = {use: files.text(name) for use, name in names.items() if name in files}
    else:
        given = config.values.get("chat_template") or ()
        own = {"default": given} if isinstance(given, str) else {t["name"]: t["template"] for t in given}
    processors = files.json(_PROCESSOR_TEMPLATE) if _PROCESSOR_TEMPLATE in files else {}
    if not (plain := processors.get("chat_template") or own.get("default")):
        raise ModelUnavailable(f"it has no chat template, so it counts only text; add its {TEMPLATE}")
    return plain, own.get("tool_use") or own.get("default") or plain
