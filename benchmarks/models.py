"""The models that are measured, and how vllm-rs is told about each."""

from typing import NamedTuple


class Subject(NamedTuple):
    name: str
    id: str
    model_type: str
    mode: str
    parser: str


SUBJECTS = (
    Subject(
        "DeepSeek", "DeepSeek-V4-Flash-0731-W4A16-AUTOROUND-REAP", "deepseek_v4", "deepseek_v4", "deepseek_v4"
    ),
    Subject("GLM", "GLM-5.2-3BIT-REAP", "glm_moe_dsa", "hf", "glm47"),
    Subject("Kimi K2.6", "Kimi-K2.6-W4A16-AUTOROUND-REAP", "kimi_k25", "hf", "kimi_k2"),
    Subject("Kimi K3", "Kimi-K3-3BIT-REAP", "kimi_k3", "kimi_k3", "kimi_k3"),
    Subject("MiniMax", "MiniMax-M3-3BIT-REAP", "minimax_m3", "hf", "minimax_m3"),
    Subject("Nemotron", "Nemotron3Ultra-3BIT-REAP", "nemotron_h", "hf", "qwen3_coder"),
    Subject("MiMo", "MiMo-V2.5-W8A16", "mimo_v2", "hf", "qwen3_coder"),
    Subject("Inkling", "inkling-W4A16-AUTOROUND-REAP", "inkling", "inkling", "inkling"),
    Subject("Laguna", "Laguna-S-2.1-W4A16-AUTOROUND-REAP", "laguna", "hf", "glm47"),
    Subject("Hy3", "Hy3-W8A16", "hy_v3", "hf", "glm47"),
)
