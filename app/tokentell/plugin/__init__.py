"""All that a model family may import."""

from tokentell.backends.fast_tokenizer import FastTokenizer
from tokentell.backends.ranks_tokenizer import RanksTokenizer
from tokentell.backends.sentencepiece_tokenizer import SentencePieceTokenizer
from tokentell.backends.spelling import chat_message
from tokentell.backends.template import TemplateRenderer
from tokentell.conversation import Conversation, Image, Json, Message, Tool, ToolCall, with_sorted_keys
from tokentell.errors import ModelUnavailable, TextOnly, Uncountable
from tokentell.limits import PROMPT as PROMPT_LIMIT
from tokentell.options import Thinking
from tokentell.plugin.family import Family
from tokentell.plugin.fitting import GO_ON
from tokentell.plugin.model import Model, ModelFiles
from tokentell.plugin.quirks import Quirks, stray_result
from tokentell.plugin.renderer import Options, Renderer
from tokentell.plugin.tokenizer import IdList, Prompt, Run, Segment, Tokenizer

__all__ = [
    "GO_ON",
    "PROMPT_LIMIT",
    "Conversation",
    "Family",
    "FastTokenizer",
    "IdList",
    "Image",
    "Json",
    "Message",
    "Model",
    "ModelFiles",
    "ModelUnavailable",
    "Options",
    "Prompt",
    "Quirks",
    "RanksTokenizer",
    "Renderer",
    "Run",
    "Segment",
    "SentencePieceTokenizer",
    "TemplateRenderer",
    "TextOnly",
    "Thinking",
    "Tokenizer",
    "Tool",
    "ToolCall",
    "Uncountable",
    "chat_message",
    "stray_result",
    "with_sorted_keys",
]
