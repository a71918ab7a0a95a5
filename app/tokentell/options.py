"""What a request asks for beside its conversation, whatever the wire format."""

from dataclasses import dataclass, field
from typing import Literal

from tokentell.conversation import Json, ToolChoice

Effort = Literal["low", "medium", "high", "max"]
EngineType = Literal["vllm", "sglang", "llama.cpp"]

# The efforts that the APIs name, each with the one that it is read as.
EFFORTS: dict[str, Effort | None] = {
    "none": None,
    "minimal": "low",
    "low": "low",
    "medium": "medium",
    "high": "high",
    "xhigh": "max",
    "max": "max",
}

_OWN_FIELDS: dict[EngineType, str] = {
    "vllm": """structured_outputs min_tokens stop_token_ids ignore_eos bad_words allowed_token_ids
        thinking_token_budget repetition_detection include_stop_str_in_output skip_special_tokens""",
    "sglang": "regex ebnf min_tokens stop_token_ids ignore_eos stop_regex no_stop_trim skip_special_tokens",
    "llama.cpp": "grammar json_schema ignore_eos repeat_penalty",
}
# The fields that constrain an answer and that only some engines take, each with those engines.
ENGINE_FIELDS = {
    name: tuple(engine for engine, own in _OWN_FIELDS.items() if name in own.split())
    for name in " ".join(_OWN_FIELDS.values()).split()
}


@dataclass(frozen=True)
class Thinking:
    """Whether the model should reason before it answers, and how hard."""

    mode: Literal["off", "on", "adaptive"]
    effort: Effort | None = None

    @property
    def is_on(self) -> bool:
        return self.mode != "off"

    def effort_as(self, option: str, **values: object) -> Json:
        """The option with the value given for this effort, or nothing when no effort was asked for."""
        return {option: values[self.effort]} if self.is_on and self.effort else {}


@dataclass(frozen=True)
class PromptOptions:
    """The fields that can change the prompt, and so the count."""

    thinking_type: str = ""  # "enabled", "disabled" or "adaptive"
    effort: str = ""  # a key of EFFORTS
    template_kwargs: Json = field(default_factory=dict)
    tool_choice: ToolChoice = None
    response_format: Json | None = None
    prefill: bool = False  # a final assistant message is continued, and is not a finished turn
    finished: bool = False  # no reply is opened, as when a model is trained on the conversation

    @property
    def thinking(self) -> Thinking | None:
        """What the switches and the effort ask for together. Either template spelling works on any model."""
        switch = "disabled" if self.effort == "none" else self.thinking_type
        for name in "thinking", "enable_thinking":
            if (is_on := self.template_kwargs.get(name)) is not None:
                switch = "enabled" if is_on else "disabled"
        if switch == "disabled":
            return Thinking("off")
        if not (switch or self.effort):
            return None
        return Thinking("adaptive" if switch == "adaptive" else "on", EFFORTS.get(self.effort))


NO_OPTIONS = PromptOptions()


@dataclass(frozen=True)
class GenerationOptions:
    """The fields that matter only to a generation."""

    stream: bool = False
    max_tokens: int | None = None
    sampling: Json = field(default_factory=dict)  # in the engine's spelling, that of Chat Completions
    compare_with: str = ""  # the id of an earlier reply, to learn why the cache missed
    store: bool = False  # keep the response, for later requests to name
