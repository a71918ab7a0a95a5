"""What each template does with the conversations that its maker did not think of."""

from dataclasses import replace

import pytest

from support import (
    GLM,
    HELLO,
    HY3,
    INKLING,
    K2,
    LAGUNA,
    MIMO,
    MINIMAX,
    NEMOTRON,
    RENDERED,
    call,
    calling,
    function,
    image_bytes,
    image_part,
    need,
    prompt_text,
    read,
    rendered,
    result,
    say,
)
from tokentell import Uncountable
from tokentell.plugin import TemplateRenderer


@pytest.mark.parametrize("model_id", [GLM, K2, MINIMAX, NEMOTRON, INKLING, MIMO, LAGUNA, HY3])
def test_trying_a_template_finds_its_declared_quirks(catalogue, model_id):
    model = need(catalogue, model_id, "renderer")
    files = model.files(download=False)
    found = TemplateRenderer(files).quirks
    spelling = (
        "plain_text",
        "text_parts",
        "empty_text_beside_calls",
        "named_results",
    )  # either way can be right
    others = {name: getattr(found, name) for name in (*spelling, "turn_start", "looks_ahead_for", "prefill")}
    assert found == replace(model.renderer.quirks, **others)


@pytest.mark.parametrize("model_id", RENDERED)
def test_every_listed_option_changes_the_prompt(catalogue, model_id):
    model = need(catalogue, model_id, "renderer")
    conversation = read({"messages": [*HELLO, say("assistant", "Hi", reasoning_content="Hm"), *HELLO]})
    for name, values in model.model.options.items():
        settings = [{name: value} for value in values or ("", "low")]
        if name == "preserve_thinking" and model_id == LAGUNA:
            settings = [{**options, "enable_thinking": False} for options in settings]
        assert len({rendered(model, conversation, **options).text for options in settings}) == len(settings)


@pytest.mark.parametrize("model_id", RENDERED)
def test_a_stray_result_is_written_or_refused(catalogue, model_id):
    model, body = need(catalogue, model_id, "renderer"), {"messages": [*HELLO, result("x", "Stray text")]}
    if model_id in (MINIMAX, HY3, "Kimi-K3-3BIT-REAP"):
        with pytest.raises(Uncountable, match=r"messages\[1\]: this tool result answers no call"):
            prompt_text(model, body)
    else:
        assert "Stray text" in prompt_text(model, body)


@pytest.mark.parametrize("model_id", RENDERED)
def test_nothing_left_out_is_printed_as_none(catalogue, model_id):
    messages = [
        *HELLO,
        {**calling(call("a", arguments=None)), "reasoning": None, "name": None},
        result("a", None),
    ]
    body = {"messages": messages, "tools": [function(description="", parameters={})]}
    assert "None" not in prompt_text(need(catalogue, model_id, "renderer"), body)


@pytest.mark.parametrize("model_id", RENDERED)
def test_an_image_leaves_no_trace_in_the_prompt(catalogue, model_id):
    model, image = need(catalogue, model_id, "renderer"), image_part(image_bytes(9, 9))
    assert prompt_text(model, {"messages": [say("user", [image])]}) == prompt_text(model, {"messages": []})


@pytest.mark.parametrize("model_id", RENDERED)
def test_a_results_name_is_its_calls_and_only_where_the_format_prints_it(catalogue, model_id):
    messages = [*HELLO, calling(call("a", "stock")), {**result("a", "Seven"), "name": "misnamed"}]
    prompt = prompt_text(need(catalogue, model_id, "renderer"), {"messages": messages})
    expected = {INKLING: 3, "Kimi-K3-3BIT-REAP": 2, K2: 0}.get(model_id, 1)
    assert (prompt.count("stock"), prompt.count("misnamed")) == (expected, 0)


def test_hy3_refuses_a_stray_result_once_the_wrapper_has_closed(catalogue):
    model, turn = need(catalogue, HY3, "renderer"), [*HELLO, calling(call("a")), result("a")]
    assert "Stray text" in prompt_text(model, {"messages": [*turn, result("x", "Stray text")]})
    with pytest.raises(Uncountable, match=r"messages\[4\]"):
        prompt_text(model, {"messages": [*turn, *HELLO, result("x")]})
