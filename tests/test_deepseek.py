"""DeepSeek V4 against the maker's current code, deepseek-recipe."""

import json

import pytest
from deepseek_recipe import ChatCompletionRequest, ConversionOptions, DeepseekV4Encoding
from hypothesis import given, settings

from strategies import requests
from support import DEEPSEEK, HELLO, call, calling, prompt_text, read, rendered, result, say
from tokentell.conversation import with_sorted_keys

EFFORTS = [
    ({}, "high"),
    ({"reasoning_effort": "low"}, "low"),
    ({"reasoning_effort": "max"}, "max"),
    ({"thinking": False}, "none"),
]


def recipe_prompt(body):
    request = ChatCompletionRequest({"model": "DeepSeek-V4-Pro", **body})
    return DeepseekV4Encoding().render_conversation(request.convert(ConversionOptions()).conversation).prompt


def as_the_recipe_needs(body):
    """It keeps the order of arguments, and reorders calls where we reorder results."""
    messages = body["messages"]
    for index, message in enumerate(messages):
        for position, made in enumerate(message.get("tool_calls", []), index + 1):
            arguments = with_sorted_keys(json.loads(made["function"]["arguments"]))
            made["function"]["arguments"] = json.dumps(arguments)
            made["id"] = messages[position]["tool_call_id"] = f"id{position:03}"
    return body


@pytest.mark.parametrize(("options", "effort"), EFFORTS)
@settings(max_examples=100)
@given(body=requests(later_system=False).map(as_the_recipe_needs))
def test_prompt_equals_the_recipes(catalogue, options, effort, body):
    assert rendered(catalogue.find(DEEPSEEK), read(body), **options).text == recipe_prompt(
        {**body, "reasoning_effort": effort}
    )


@pytest.mark.parametrize(
    "messages",
    [
        [say("system", "Only this.")],
        [say("assistant", "I speak first."), *HELLO],
        [say("user", "")],
        [*HELLO, calling(call("a")), result("a", ""), *HELLO],
    ],
)
def test_odd_shapes_equal_the_recipes(catalogue, messages):
    assert prompt_text(catalogue.find(DEEPSEEK), {"messages": messages}) == recipe_prompt(
        {"messages": messages}
    )


def test_results_are_sorted_among_their_own_places(catalogue):
    results = [result("b", "B"), say("user", "U"), result("a", "A"), result("nobody's", "N")]
    prompt = prompt_text(
        catalogue.find(DEEPSEEK), {"messages": [*HELLO, calling(call("a"), call("b")), *results]}
    )
    wrapped = "<tool_result>{}</tool_result>".format
    assert "\n\n".join([wrapped("A"), "U", wrapped("N"), wrapped("B")]) in prompt


def test_floats_are_spelled_as_python_does(catalogue):
    messages = [*HELLO, calling(call("a", arguments='{"x": 0.00001, "y": 36893488147419103233}'))]
    prompt = prompt_text(catalogue.find(DEEPSEEK), {"messages": messages})
    assert '"false">1e-05<' in prompt
    assert '"false">36893488147419103233<' in prompt
