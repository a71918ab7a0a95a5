"""A prompt format given as a Jinja chat template."""

from collections.abc import Sequence
from functools import cached_property

from jinja2.meta import find_undeclared_variables

from tokentell.conversation import Conversation, Json, Message
from tokentell.errors import ModelUnavailable, Uncountable
from tokentell.plugin.jinja import template_environment
from tokentell.plugin.model import ModelFiles
from tokentell.plugin.probe import probe_quirks
from tokentell.plugin.quirks import Quirks
from tokentell.plugin.renderer import Options, Renderer
from tokentell.plugin.tokenizer import Segment

TEMPLATE, CONFIG = "chat_template.jinja", "tokenizer_config.json"

_GIVEN_BY_US = {"messages", "tools", "add_generation_prompt"}


class TemplateRenderer(Renderer):
    """`quirks` describe the pinned template. Those of any other are found by trying it."""

    def __init__(self, files: ModelFiles, quirks: Quirks | None = None) -> None:
        config = files.json(CONFIG) if CONFIG in files else {}
        self._special_tokens = _special_tokens(config)
        self._sources = {"default": files.text(TEMPLATE)} if TEMPLATE in files else _templates_in(config)
        pinned = files.is_pinned(TEMPLATE if TEMPLATE in files else CONFIG)
        self._environment = template_environment(pinned=pinned)
        self._templates = {name: self._environment.from_string(text) for name, text in self._sources.items()}
        self.quirks = quirks if quirks and pinned else probe_quirks(self._try)

    @cached_property
    def option_names(self) -> set[str]:  # type: ignore[override]
        trees = map(self._environment.parse, self._sources.values())
        return {name for tree in trees for name in find_undeclared_variables(tree)} - _GIVEN_BY_US

    def render(self, conversation: Conversation, options: Options) -> Sequence[Segment]:
        template = self._templates.get("tool_use") if conversation.tools else None
        variables = self._special_tokens | dict(options) | self.variables(conversation)
        try:
            return [Segment((template or self._templates["default"]).render(variables))]
        except Exception as error:  # a template is foreign code, and raises what it likes
            raise Uncountable(f"this model's chat template refuses the conversation: {error}") from error

    def variables(self, conversation: Conversation) -> Json:
        """What the template is given. Override it to add more."""
        return {
            "messages": [self.message(message) for message in conversation.messages],
            "tools": [tool.definition for tool in conversation.tools] or None,
            "add_generation_prompt": True,
        }

    def message(self, message: Message) -> Json:
        """One message, as the template is given it. Override it to change the spelling."""
        texts = message.texts
        in_parts = len(texts) > 1 and self.quirks.text_parts
        content = [{"type": "text", "text": text} for text in texts] if in_parts else "\n".join(texts)
        spelled: Json = {"role": message.role, "content": content}
        if message.role == "tool":
            spelled["tool_call_id"] = message.call_id
        elif message.name:
            spelled["name"] = message.name
        if message.reasoning:
            spelled["reasoning_content"] = message.reasoning
        if message.calls:
            spelled["tool_calls"] = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in message.calls
            ]
        return spelled

    def _try(self, conversation: Conversation) -> str:
        try:
            return self.render(conversation, {})[0].text
        except Uncountable:
            return ""


def _templates_in(config: Json) -> dict[str, str]:
    given = config.get("chat_template")
    templates = (
        {"default": given} if isinstance(given, str) else {t["name"]: t["template"] for t in given or ()}
    )
    if "default" not in templates:
        raise ModelUnavailable(f"it has no chat template, so it counts only text; add its {TEMPLATE}")
    return templates


def _special_tokens(config: Json) -> Json:
    named = {name: token for name, token in config.items() if name.endswith("_token")}
    spelled = {name: token["content"] if isinstance(token, dict) else token for name, token in named.items()}
    return {name: token for name, token in spelled.items() if isinstance(token, str)}
