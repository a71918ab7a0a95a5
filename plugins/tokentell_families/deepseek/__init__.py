"""DeepSeek V4. The maker ships code in place of a chat template."""

from tokentell.plugin import Family, Model, ModelFiles, Options, Renderer, Thinking
from tokentell_families.deepseek.prompt import EFFORTS, DeepSeekRenderer


def _model(model_id: str, repository: str, revision: str) -> Model:
    return Model(
        model_id,
        repository,
        revision,
        files={"tokenizer.json": "8f9f37ca37fdc4f5fd36d5cf4d3b0e8392edb4e894fd10cc0d70b4957c8633cf"},
        context_window=1_048_576,
        options={"thinking": (True, False), "reasoning_effort": tuple(EFFORTS)},
    )


class DeepSeek(Family):
    models = (
        _model(
            "DeepSeek-V4-Pro-0813-3BIT-REAP",
            "deepseek-ai/DeepSeek-V4-Pro-0813",
            "72e1d3230f6c080a530b0a1d46f8eb4602340597",
        ),
        _model(
            "DeepSeek-V4-Flash-0731-W4A16-AUTOROUND-REAP",
            "deepseek-ai/DeepSeek-V4-Flash-0731",
            "7872f01b1d1fe23eabc4c98b48bffcef5a386062",
        ),
    )

    def renderer(self, files: ModelFiles) -> Renderer:
        return DeepSeekRenderer()

    def options(self, thinking: Thinking) -> Options:
        effort = thinking.effort_as("reasoning_effort", low="low", medium="high", high="high", max="max")
        return {"thinking": thinking.is_on, **effort}
