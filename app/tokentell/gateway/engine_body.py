"""The engine's request for a prepared prompt, in the terms of that engine."""

from tokentell.conversation import Json, Message
from tokentell.engines.request import CONTINUE, engine_request
from tokentell.errors import Unsupported
from tokentell.options import ENGINE_FIELDS, EngineType, PromptOptions
from tokentell.prompts.prepare import PreparedPrompt


def engine_body(prompt: PreparedPrompt, options: PromptOptions, cache_salt: str, others: Json) -> Json:
    """The body, less its output cap. `others` are further fields, in the engine's spelling."""
    rendered, content = prompt.rendered, prompt.details.engine_input
    renderer, resolved = rendered.model.renderer, rendered.options
    own = renderer.engine_fields(resolved.template) | {"cache_salt": cache_salt}
    if rendered.conversation.prefill:
        own |= _continuing(prompt)
    elif rendered.conversation.ends_with_assistant and renderer.quirks.reply_needs == "system":
        content = content.extended([Message("system")], renderer.quirks)  # it adds only the reply's opening
    if resolved.engine == "llama.cpp" and isinstance(options.tool_choice, dict):
        own["tool_choice"] = "required"  # of the one tool that it is sent
    return engine_request(rendered.model, content, options, others | own)


def sampling_for(engine: EngineType, sampling: Json) -> Json:
    """The sampling fields as this engine takes them. One that it would pass over in silence is refused."""
    for name, value in sampling.items():
        is_neutral = (
            value is True if name == "skip_special_tokens" else not value and name != "thinking_token_budget"
        )
        if not is_neutral and engine not in (takers := ENGINE_FIELDS.get(name, (engine,))):
            raise Unsupported(
                f"`{name}` is not supported: it is for {' and '.join(takers)}, not this model's engine"
            )
    if engine == "llama.cpp" and "repetition_penalty" in sampling:
        return {"repeat_penalty": sampling["repetition_penalty"]} | sampling
    return sampling


def _continuing(prompt: PreparedPrompt) -> Json:
    """The fields that make the engine go on from the last text.

    Where vLLM's own code for a format would close the turn, it is told to cut the prompt at our count.
    """
    model, engine = prompt.rendered.model, prompt.rendered.options.engine
    if engine != "vllm" or (prefill := model.renderer.quirks.prefill) == "obeys":
        return CONTINUE
    if prompt.whole.image_tokens:  # the engine counts those in its own way
        raise Unsupported(
            f"{model.id} cannot continue a final assistant message in a conversation with an image"
        )
    cut = {"truncate_prompt_tokens": prompt.tokens, "truncation_side": "right"}
    return cut if prefill == "refuses" else CONTINUE | cut
