"""Inkling. Each part is a block of its own, and a tool result is signed by the tool."""

from tokentell.plugin import Family, Json, Message, Model, ModelFiles, Quirks, Renderer, TemplateRenderer


class InklingRenderer(TemplateRenderer):
    def message(self, message: Message) -> Json:
        spelled = super().message(message)
        if message.calls and not message.texts:
            spelled["content"] = None  # "" would write an empty block, which the maker's renderer omits
        if message.role == "tool":
            del spelled["tool_call_id"]  # the template would search every message for it
            spelled["name"] = message.name
        return spelled


class Inkling(Family):
    quirks = Quirks(turn_start="<|message_model|>")
    models = (
        Model(
            "inkling-W4A16-AUTOROUND-REAP",
            "thinkingmachines/Inkling",
            "828496eeae4c243ff1a22f7f28ff83694f2f7bc9",
            files={
                "tokenizer.json": "9fb6333a7db8fe5da90728e741e4a3ee4ac2ae12c5dd4958cc6f31688787d3c2",
                "chat_template.jinja": "0aa1aa0c729d90176dcaa00c440c8faffca2957ffb2cc4b79456ee6d02bcf43b",
            },
            context_window=1_048_576,
            options={"reasoning_effort": None},
        ),
    )

    def renderer(self, files: ModelFiles) -> Renderer:
        return InklingRenderer(files, self.quirks)
