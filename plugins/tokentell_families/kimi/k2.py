"""Kimi K2.6: a chat template, which takes its tool declarations ready-made."""

from tokentell.plugin import Conversation, Json, TemplateRenderer, with_sorted_keys
from tokentell_families.kimi.typescript import declarations


class K2Renderer(TemplateRenderer):
    def variables(self, conversation: Conversation) -> Json:
        variables = super().variables(conversation)
        if tools := with_sorted_keys(variables["tools"]):
            variables |= {"tools": tools, "tools_ts_str": declarations(tools)}
        return variables
