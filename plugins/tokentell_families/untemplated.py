"""Models that vLLM lays out with code of its own, and that no other family claims. Only their text counts."""

from tokentell.plugin import Family, ModelFiles, Renderer, TextOnly

# The architectures for which vLLM 0.36 has a renderer of its own.
_ARCHITECTURES = {
    "DeepseekV32ForCausalLM",
    "DeepseekV41ForCausalLM",
    "DeepseekV4ForCausalLM",
    "DeepseekV4ForConditionalGeneration",
    "ErgoForCausalLM",
    "HYV4VLForConditionalGeneration",
    "Inkling2ForConditionalGeneration",
    "Inkling2LoopForConditionalGeneration",
    "InklingForCausalLM",
    "InklingForConditionalGeneration",
    "KimiK31ForConditionalGeneration",
    "KimiK3ForConditionalGeneration",
    "Qwen4MoeForConditionalGeneration",
}
_MODEL_TYPES = {"deepseek_v32", "deepseek_v4"}  # for a config.json that names no architecture


class Untemplated(Family):
    engines = ("vllm",)

    def claims(self, files: ModelFiles) -> bool:
        return bool(_kind(files))

    def renderer(self, files: ModelFiles) -> Renderer:
        raise TextOnly(
            f"vLLM does not use the chat template of a {_kind(files)} model, but code of its own. "
            "Give it `like` if it has a listed model's format, or install a plugin for it"
        )


def _kind(files: ModelFiles) -> str:
    config = files.config
    names = config.get("architectures") or [config.get("model_type")]
    return next((name for name in names if name in _ARCHITECTURES | _MODEL_TYPES), "")
