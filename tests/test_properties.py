"""The promises of docs/conversations.md, on random conversations."""

import json
import os
import re

import pytest
from hypothesis import given, settings

from conformance.check import as_messages, as_responses, respelled
from strategies import requests
from support import RENDERED, need, prompt_text, read, say


@settings(max_examples=200)
@given(requests())
def test_the_three_formats_agree(request_body):
    chat = read(request_body)
    for other in read(as_messages(request_body), "messages"), read(as_responses(request_body), "responses"):
        assert other == chat
        assert [json.dumps(tool.definition) for tool in other.tools] == list(
            map(json.dumps, request_body["tools"])
        )


@pytest.mark.parametrize("model_id", RENDERED)
@given(request_body=requests())
def test_spelling_changes_nothing(catalogue, model_id, request_body):
    model = need(catalogue, model_id, "renderer")
    assert prompt_text(model, respelled(request_body)) == prompt_text(model, request_body)


@pytest.mark.parametrize("model_id", RENDERED)
@given(request_body=requests())
def test_no_text_is_lost(catalogue, model_id, request_body):
    prompt = prompt_text(need(catalogue, model_id, "renderer"), request_body)
    marks = re.compile(r"Mk\d+x")
    assert sorted(marks.findall(prompt)) == sorted(marks.findall(json.dumps(request_body)))
    assert "'type': 'text'" not in prompt


@pytest.mark.parametrize("model_id", RENDERED)
@given(request_body=requests())
def test_a_later_system_message_leaves_the_earlier_prompt_alone(catalogue, model_id, request_body):
    """It changes no more than a user message in its place does, which may drop old reasoning."""
    model = need(catalogue, model_id, "renderer")
    for message in request_body["messages"]:
        message.pop("reasoning_content", None)

    def then(role):
        return prompt_text(
            model, {**request_body, "messages": [*request_body["messages"], say(role, "Late.")]}
        )

    with_system, with_user = then("system"), then("user")
    shared = os.path.commonprefix([prompt_text(model, request_body), with_system])  # noqa: RUF071
    last_mark = list(re.finditer(r"Mk\d+x", with_user))[-1]
    assert len(shared) >= last_mark.end()
    assert with_system.index("Late.") > last_mark.end()
