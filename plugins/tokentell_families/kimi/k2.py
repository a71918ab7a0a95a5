"""Kimi K2.6: a chat template, which takes its tool declarations ready-made."""

from tokentell.plugin import Conversation, Json, ModelFiles, TemplateRenderer, with_sorted_keys
from tokentell_families.kimi.typescript import declarations

_SPECIAL_IDS = range(163_584, 163_840)


def k2_special_tokens(files: ModelFiles) -> dict[str, int]:
    listed = files.json("tokenizer_config.json")["added_tokens_decoder"]
    return {
        listed[str(i)]["content"] if str(i) in listed else f"<|reserved_token_{i}|>": i for i in _SPECIAL_IDS
    }


class K2Renderer(TemplateRenderer):
    def variables(self, conversation: Conversation) -> Json:
        variables = super().variables(conversation)
        if tools := with_sorted_keys(variables["tools"]):
            variables |= {"tools": tools, "tools_ts_str": declarations(tools)}
        return variables
