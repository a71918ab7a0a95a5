"""A conversation as it is trained on, with no reply opened. `make test-engines` has more, on vLLM."""

import json

import pytest
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from added import catalogue_of, mistral_folder
from gateway import SPELLINGS
from support import DEEPSEEK, HELLO, client_of, say

FINISHED = {"add_generation_prompt": False}
ANSWERED = [*HELLO, say("assistant", "Hi.")]


def inspected(client, body, format_name="chat", model=DEEPSEEK):
    asked = {"model": model, "format": format_name, "request": body | FINISHED, "include": ["prompt", "ids"]}
    return client.post("/v1/inspect", data=json.dumps(asked), content_type="application/json").json


@pytest.mark.parametrize("format_name", SPELLINGS)
def test_deepseek_equals_its_makers_fixture(client, fixtures_dir, format_name):
    messages = json.loads((fixtures_dir / "deepseek/test_input_2.json").read_bytes())
    body = SPELLINGS[format_name]({"messages": messages}) | {
        "chat_template_kwargs": {"reasoning_effort": "low"}
    }
    assert (
        inspected(client, body, format_name)["prompt"]
        == (fixtures_dir / "deepseek/test_output_2.txt").read_text()
    )


def test_mistral_equals_its_makers_encoder_for_fine_tuning(tmp_path, settings, accounts):
    folder = mistral_folder(tmp_path / "own", "tekken v3")
    theirs = MistralTokenizer.from_file(folder / "tekken.json", ValidationMode.finetuning)
    client = client_of(catalogue_of(own=folder), settings, accounts)
    expected = theirs.encode_chat_completion(ChatCompletionRequest.from_openai(ANSWERED * 2)).tokens
    assert inspected(client, {"messages": ANSWERED * 2}, model="own")["ids"] == expected


def test_a_template_is_told(own_model):
    client = own_model(
        "{% for m in messages %}{{ m.content }};{% endfor %}{{ '>' if add_generation_prompt }}"
    )
    assert inspected(client, {"messages": ANSWERED}, model="own")["prompt"] == "Hello;Hi.;"
    assert inspected(client, {"messages": HELLO}, model="own")["prompt"] == "Hello;"


@pytest.mark.parametrize("ending", [[], HELLO])
def test_a_remembered_start_gives_the_same_count(gateway, ending):
    turn = [say("user", " jar" * 3000), say("assistant", "Yes.", reasoning_content="Hm.")]
    for turns in range(1, 6):
        chat = {"messages": turn * turns + ending}
        gateway.tokens(chat)
        assert gateway.tokens(chat | FINISHED) == inspected(gateway.client, chat)["tokens"]


def test_a_plugin_that_always_opens_a_reply_is_refused(client, catalogue, monkeypatch):
    monkeypatch.setattr(catalogue.find(DEEPSEEK).renderer, "writes_finished", False)
    assert "always opens a reply" in inspected(client, {"messages": ANSWERED})["error"]["message"]


@pytest.mark.parametrize("format_name", SPELLINGS)
def test_it_cannot_be_generated_from(gateway, format_name):
    reply = gateway.post(format_name, {"messages": ANSWERED}, **FINISHED)
    assert (reply.status_code, "add_generation_prompt" in reply.text, gateway.engine.requests) == (
        400,
        True,
        [],
    )
