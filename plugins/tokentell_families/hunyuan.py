"""Hy3. Its template moves a later system message to the top, and opens tool results only after a call."""

from tokentell.plugin import (
    Conversation,
    Family,
    Model,
    ModelFiles,
    Options,
    Quirks,
    Renderer,
    TemplateRenderer,
    Thinking,
    stray_result,
)


class Hy3Renderer(TemplateRenderer):
    def adapt(self, conversation: Conversation) -> Conversation:
        """Refuse a stray tool result that would fall outside the template's wrapper for results.

        The wrapper opens once for each turn of calls, so no stray result can follow its close.
        """
        adapted = super().adapt(conversation)
        call_ids: set[str] = set()
        opened = closed = False
        for message in adapted.messages:
            if message.role == "assistant":
                call_ids, opened, closed = {call.id for call in message.calls}, False, False
            elif message.role != "tool":
                closed = opened
            elif message.call_id not in call_ids and (closed or not call_ids):
                raise stray_result(message)
            else:
                opened = True
        return adapted


class Hunyuan(Family):
    quirks = Quirks(
        later_system=False,
        reply_needs="user",
        turn_start="<｜hy_Assistant:opensource｜>",
        looks_ahead_for=("user",),
    )
    models = (
        Model(
            "Hy3-W8A16",
            "tencent/Hy3",
            "a960ebc3da325ba167f069f76c41eb62c9280d22",
            files={
                "tokenizer.json": None,
                "chat_template.jinja": "7fc351fee674c13754656ba7f33a3ca426bfb7231039f48444360a3f3c5ecf3e",
            },
            context_window=262_144,
            options={"reasoning_effort": ("no_think", "low", "high"), "preserved_thinking": None},
        ),
    )

    def renderer(self, files: ModelFiles) -> Renderer:
        return Hy3Renderer(files, self.quirks)

    def options(self, thinking: Thinking) -> Options:
        effort = "low" if thinking.effort == "low" else "high"
        return {"reasoning_effort": effort if thinking.is_on else "no_think"}
