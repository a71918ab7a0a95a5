"""Pantry-1, an imagined model: GPT-2's tokenizer, and a prompt format that is written in code."""

import json

from tokentell.plugin import Conversation, Family, Model, ModelFiles, Options, Renderer, Segment


class PantryRenderer(Renderer):
    def render(self, conversation: Conversation, options: Options) -> list[Segment]:
        lines = [f"tool: {json.dumps(tool.definition)}" for tool in conversation.tools]
        for message in conversation.messages:
            lines.append(f"{message.role}: {message.text}")
            lines += [f"call: {call.name} {json.dumps(call.arguments)}" for call in message.calls]
        return [Segment("<|endoftext|>".join([*lines, "assistant:"]))]


class Pantry(Family):
    models = (
        Model("Pantry-1", "openai-community/gpt2", files={"tokenizer.json": None}, context_window=1024),
    )

    def renderer(self, files: ModelFiles) -> Renderer:
        return PantryRenderer()
