"""Every model against prompts and counts that the makers' own code gave."""

import json

import pytest

from support import CASES, REQUESTS, ROOT, count, need, prompt_text, read
from tokentell.prompts.text import count_text

PROMPTS = json.loads((ROOT / "tests/conformance/prompts.json").read_bytes())


@pytest.mark.parametrize(
    ("model_id", "name"), [(m, name) for m, prompts in PROMPTS.items() for name in prompts]
)
def test_whole_prompt(catalogue, model_id, name):
    assert prompt_text(need(catalogue, model_id, "renderer"), REQUESTS[name]) == PROMPTS[model_id][name]


@pytest.mark.parametrize("model_id", CASES["conversations"][0]["tokens"])
def test_conversation_counts(catalogue, model_id):
    model, cases = need(catalogue, model_id), CASES["conversations"]
    counts = {case["name"]: count(model, read(case["request"])) for case in cases}
    assert counts == {case["name"]: case["tokens"][model_id] for case in cases}


@pytest.mark.parametrize("model_id", CASES["texts"][0]["tokens"])
def test_text_counts(catalogue, model_id):
    model, cases = need(catalogue, model_id, "tokenizer"), CASES["texts"]
    assert [count_text(model, case["text"]) for case in cases] == [case["tokens"][model_id] for case in cases]
