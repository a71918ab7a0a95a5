"""vLLM's own front end, scheduler and prefix cache, with no model: every reply is a fixed text."""

import json
import os
from concurrent.futures import Future

import torch
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.structured_output import StructuredOutputManager

# The fixed reply follows no grammar, and the scheduler would end its request with an error.
StructuredOutputManager.accept_tokens = lambda *_: True


class Stub(Executor):
    def _init_executor(self):
        tokenizer = cached_tokenizer_from_config(self.model_config)
        reply = json.loads(os.environ["STUB_REPLY"])  # a text, or its ids
        ids = reply if isinstance(reply, list) else tokenizer.encode(reply, add_special_tokens=False)
        self.reply = [*ids, tokenizer.eos_token_id]
        self.prompts = {}

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        if method == "get_kv_cache_layer_configs":
            spec = AttentionSpec(
                block_size=self.cache_config.block_size, num_kv_heads=1, head_size=8, dtype=torch.float16
            )
            return [{"model.layers.0.attn": FullAttentionManager.layer_config(spec)}]
        return {
            "determine_available_memory": [1 << 26],
            "get_supported_kv_cache_layouts": [["LBNHC"]],
            "get_supported_tasks": [("generate",)],
            "compile_or_warm_up_model": [],
        }.get(method, [None])

    def execute_model(self, step, non_block=False):
        done = {r.req_id: r.num_computed_tokens for r in step.scheduled_new_reqs}
        done |= zip(
            step.scheduled_cached_reqs.req_ids, step.scheduled_cached_reqs.num_computed_tokens, strict=True
        )
        self.prompts |= {r.req_id: len(r.prompt_token_ids) for r in step.scheduled_new_reqs}
        at = {r: done[r] + n - self.prompts[r] for r, n in step.num_scheduled_tokens.items()}
        output = ModelRunnerOutput(
            list(at), [[self.reply[i % len(self.reply)]] if i >= 0 else [] for i in at.values()]
        )
        future = Future()
        future.set_result(output)
        return future if non_block else output

    def check_health(self):
        pass
