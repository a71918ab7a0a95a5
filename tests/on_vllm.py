"""The service in front of the real vLLM: `make test-engines`.

The Python server runs whole, with a stand-in for the weights. The Kimis' tokenizers are remote code, so
their requests go to vllm-rs, which only renders.
"""

import itertools
import json
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest
from hypothesis import given, settings

import peers
from engine import Engine, answer, running
from gateway import PATHS, events
from processes import environment, tokentell
from strategies import requests
from support import HELLO, K2, K3, REQUESTS, SMOL, call, calling, function, need, result, say, text_parts
from tokentell import Settings
from tokentell.models.catalogue import Catalogue
from tokentell.models.status import load_status
from tokentell.options import EFFORTS

SUBJECTS = {s.name: s for s in peers.SUBJECTS if s.end_token or s.name.startswith("Kimi")}
# What the stand-in answers, in the model's own markup, and the parser of its reasoning.
REPLIES = {
    "DeepSeek": (
        'I should look.</think>Looking.\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name="stock">\n'
        '<｜DSML｜parameter name="shelf" string="false">2</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
        "</｜DSML｜tool_calls>",
        "deepseek_v4",
    ),
    "GLM": (
        "I should look.</think>Looking."
        "<tool_call>stock<arg_key>shelf</arg_key><arg_value>2</arg_value></tool_call>",
        "glm45",
    ),
}
SCHEMA = {"type": "object", "properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}
TOOLS = [function("stock", description="Jars on a shelf", parameters=SCHEMA), function("bare")]
TOOL_CHOICES = ["auto", "none", "required", {"type": "function", "function": {"name": "stock"}}]
RESPONSE_FORMATS = [
    None,
    {"type": "json_object"},
    {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
]
RULES = "Keep the pantry tidy. " * 800
BLOCK, ENGINE_BLOCK = 1568, 64

on_every_family = pytest.mark.parametrize("vllm", SUBJECTS, indirect=True, scope="module")
on_whole_servers = pytest.mark.parametrize("vllm", REPLIES, indirect=True, scope="module")


@pytest.fixture
def overrides():
    return {"requests_per_minute": 10**6}


def files_of(model):
    return [file.path for file in load_status(model, download=False).files]


@contextmanager
def rendering_engine(subject, files):
    """A scripted engine whose `prompt_tokens` are those of vllm-rs."""

    def script(body):
        rendered = httpx2.post(url, json=body | {"stream": False, "stream_options": None}, trust_env=False)
        return (
            answer(prompt=len(rendered.json()["token_ids"]))
            if rendered.is_success
            else (400, rendered.content)
        )

    with peers.vllm_rs(subject, peers.peer_folder(subject, files)) as server, running(Engine()) as engine:
        url, engine.script = f"http://127.0.0.1:{server.port}/v1/chat/completions/render", script
        yield SimpleNamespace(port=engine.server_port)


@pytest.fixture(scope="module")
def vllm(request, catalogue):
    subject = SUBJECTS[request.param]
    model = need(catalogue, subject.id)
    if subject.end_token:
        reply, parser = REPLIES.get(subject.name, ("Seven jars.", None))
        flags = ["--reasoning-parser", parser] if parser else []
        started = peers.weightless_vllm(subject, files_of(model), reply, *flags)
    else:
        started = rendering_engine(subject, files_of(model))
    with started as server:
        yield SimpleNamespace(model=model, url=f"http://127.0.0.1:{server.port}/v1")


@pytest.fixture
def service(gateway, vllm):
    gateway.set(vllm.model.id, engine_url=vllm.url, engine_model="m")
    return gateway


def figures(service, model, chat):
    """The count, the bill and the engine's own figure."""
    billed, _ = service.usage("chat", chat, model=model.id, max_tokens=1)
    return {
        "count": service.tokens(chat, model.id),
        "bill": billed,
        "vLLM": service.last_row().engine_prompt_tokens,
    }


def assert_one_number(service, model, chats):
    found = [
        (chat, figures(service, model, chat)) for chat in chats if not (model.id == K2 and chat.get("tools"))
    ]
    assert found
    wrong = [f"{own} for {json.dumps(chat)}" for chat, own in found if len(set(own.values())) > 1]
    assert not wrong, "\n".join([f"{len(wrong)} of {len(found)} differ", *wrong[:5]])


def thinking_settings(model):
    yield {}
    yield from ({"reasoning_effort": effort} for effort in EFFORTS)
    yield from ({"thinking": {"type": kind}} for kind in ("enabled", "disabled", "adaptive"))
    for name, values in model.model.options.items():
        yield from ({"chat_template_kwargs": {name: value}} for value in values or ["You keep a pantry."])


def conversation(tools, reasoning):
    thought = {"reasoning_content": "I counted them."} if reasoning else {}
    messages = [
        say("system", "Be brief."),
        *HELLO,
        say("assistant", "Seven.", **thought),
        say("user", "And now?"),
    ]
    loop = [calling(call("a", "stock", '{"shelf": 2}')) | thought, result("a", "7 jars")]
    return {"messages": messages + loop, "tools": TOOLS} if tools else {"messages": messages}


@on_every_family
def test_the_count_the_bill_and_the_engine_agree_under_every_option(service, vllm):
    chats = [
        conversation(tools, reasoning) | thinking | {"tool_choice": choice, "response_format": shape}
        for tools, reasoning in itertools.product([False, True], repeat=2)
        for thinking in thinking_settings(vllm.model)
        for choice in (TOOL_CHOICES if tools else TOOL_CHOICES[:2])
        for shape in RESPONSE_FORMATS
    ]
    assert_one_number(service, vllm.model, chats)


@on_every_family
def test_and_on_the_reference_conversations_and_odd_ones(service, vllm):
    odd = [
        [],
        [say("system", "Only this.")],
        [say("assistant", "I speak first."), *HELLO],
        [*HELLO, say("assistant", "One."), say("assistant", "Two."), *HELLO],
        [*HELLO, calling(call("a")), result("a", ""), *HELLO],
        *([] if vllm.model.id == K3 else [[say("user", "Hi", name="Ada")]]),  # vllm-rs drops it
        [*HELLO, say("assistant", " \n", reasoning_content=" "), say("user", " ")],
        [*HELLO, say("assistant", "<think>Hm</think>So"), *HELLO],
    ]
    assert_one_number(service, vllm.model, [*REQUESTS.values(), *({"messages": own} for own in odd)])


@on_every_family
def test_and_on_a_final_assistant_message_finished_or_continued(service, vllm):
    endings = [
        say("assistant", "There are"),
        say("assistant", "There are \n", reasoning_content="I counted them."),
        say("assistant", text_parts("Seven.", "And")),
    ]
    chats = [
        chat | thinking | {"messages": [*chat["messages"], ending], "continue_final_message": continued}
        for chat in ({"messages": HELLO}, conversation(False, True), conversation(True, True))
        for thinking in ({}, {"reasoning_effort": "none"})
        for ending in endings
        for continued in (False, True)
    ]
    assert_one_number(service, vllm.model, chats)


@on_every_family
def test_a_conversation_as_it_is_trained_on(service, vllm):
    """The service generates from none of these, so the engine is asked directly."""
    asking = {"model": "m", "max_tokens": 1, "stream": True, "stream_options": {"include_usage": True}}
    for start, thought in itertools.product(
        [{"messages": HELLO}, conversation(False, True), conversation(vllm.model.id != K2, True)],
        [{}, {"reasoning_content": "Hm."}],
    ):
        messages = [*start["messages"], say("assistant", "Seven.", **thought)]
        chat = start | {"messages": messages, "add_generation_prompt": False}
        chat |= {"tools": TOOLS[:1]} if "tools" in chat else {}  # the service would fill the bare one in
        theirs = events(httpx2.post(f"{vllm.url}/chat/completions", json=chat | asking, trust_env=False))
        assert service.tokens(chat, vllm.model.id) == theirs[-1]["usage"]["prompt_tokens"], chat


@on_every_family
def test_and_with_vllms_own_constraints(service, vllm):
    fields = [
        {"structured_outputs": {"json": SCHEMA}},
        {"structured_outputs": {"choice": ["a"]}},
        {"min_tokens": 1},
    ]
    assert_one_number(service, vllm.model, [{"messages": HELLO} | own for own in fields])


@on_every_family
@settings(max_examples=100)
@given(chat=requests())
def test_and_on_random_conversations(service, vllm, chat):
    tools = [] if vllm.model.id == K2 else chat["tools"]
    assert_one_number(service, vllm.model, [{"messages": [*chat["messages"], *HELLO], "tools": tools}])


@on_every_family
def test_and_on_a_growing_conversation_whose_start_is_remembered(service, vllm):
    chat, chats = conversation(tools=vllm.model.id != K2, reasoning=True), []
    for turn in range(8):
        step = (
            [calling(call(f"c{turn}", "stock")), result(f"c{turn}", RULES)]
            if turn % 3
            else [say("assistant", RULES), *HELLO]
        )
        chat = chat | {"messages": [*chat["messages"], step[0] | {"reasoning_content": "Hm."}, step[1]]}
        chats.append(chat | ({"reasoning_effort": "none"} if turn > 4 else {}))
    assert_one_number(service, vllm.model, chats)


def said(format_name, reply):
    """The reasoning, text, tool and arguments of a whole reply."""
    if format_name == "chat":
        message = reply["choices"][0]["message"]
        made = message["tool_calls"][0]["function"]
        return message["reasoning_content"], message["content"], made["name"], json.loads(made["arguments"])
    if format_name == "messages":
        thought, text, made = reply["content"]
        return thought["thinking"], text["text"], made["name"], made["input"]
    thought, text, made = reply["output"]
    return (
        thought["content"][0]["text"],
        text["content"][0]["text"],
        made["name"],
        json.loads(made["arguments"]),
    )


@on_whole_servers
@pytest.mark.parametrize("format_name", PATHS)
def test_reasoning_and_calls_as_vllm_parses_them(service, vllm, format_name):
    chat = {"messages": HELLO, "tools": TOOLS[:1]}
    reasoning, text, name, arguments = said(
        format_name, service.post(format_name, chat, model=vllm.model.id).json
    )
    assert reasoning == "I should look."
    assert text.strip() == "Looking."
    assert (name, arguments) == ("stock", {"shelf": 2})
    streamed = service.post(format_name, chat, model=vllm.model.id, stream=True)
    assert not any(event.get("error") for event in events(streamed))
    assert '"stock"' in streamed.text
    assert service.last_row().drift_tokens == 0


@on_whole_servers
def test_the_engine_goes_on_from_a_prefill_as_text(service, vllm):
    """Its parser starts outside the reasoning only if the prompt has closed that."""
    chat = {"messages": [*HELLO, say("assistant", "So:")]}
    (block,) = service.post("messages", chat, model=vllm.model.id, max_tokens=3).json["content"]
    assert block == {"type": "text", "text": "I should look"}


def pantry(opening, *more):
    turns = [
        say("system", f"{opening} {RULES}"),
        *HELLO,
        calling(call("a", "stock")) | {"reasoning_content": "Hm."},
    ]
    return {"messages": [*turns, result("a", RULES), *more], "tools": TOOLS[:1]}


@on_whole_servers
def test_a_key_hits_its_own_cache_on_every_api_and_never_anothers(service, vllm):
    chat, fields = pantry("Mine."), {"model": vllm.model.id, "max_tokens": 1}
    tokens, cached = service.usage("chat", chat, **fields)
    assert cached == 0
    for format_name in PATHS:
        assert service.usage(format_name, chat, **fields)[1] == tokens // BLOCK * BLOCK
    assert service.usage("chat", chat, key="other", **fields)[1] == 0
    assert service.last_row().engine_cached_tokens == 0


CHANGES = {
    "a clock": lambda chat: pantry("It is 09:42."),
    "an edit": lambda chat: (
        chat | {"messages": [*chat["messages"][:-1], result("a", f"{RULES[:9000]} Now. {RULES}")]}
    ),
    "a tool": lambda chat: chat | {"tools": TOOLS},
    "a user message": lambda chat: (
        chat | {"messages": [*chat["messages"], say("assistant", "Done."), *HELLO]}
    ),
    "thinking": lambda chat: chat | {"reasoning_effort": "none"},
    "tool_choice": lambda chat: chat | {"tool_choice": "none"},
    "a response format": lambda chat: chat | {"response_format": RESPONSE_FORMATS[1]},
}


@on_whole_servers
@pytest.mark.parametrize("change", CHANGES)
def test_the_loss_that_inspect_predicts_is_what_the_engine_reports(service, vllm, accounts, change):
    before, fields = pantry("It is 09:41."), {"model": vllm.model.id, "key": accounts.keys.create(change)}
    after = CHANGES[change](before)
    earlier, _ = service.usage("chat", before, max_tokens=1, **fields)
    inspected = service.inspect(after, previous=before, **fields).json
    later, cached = service.usage("chat", after, max_tokens=1, **fields)
    reused, found = service.last_row().engine_cached_tokens, inspected["divergence"]
    assert cached == inspected["forecast"]["cached_tokens"] == reused // BLOCK * BLOCK
    assert min(earlier, later) // BLOCK * BLOCK - cached == (found["cached_tokens_lost"] if found else 0)
    row = service.last_row()
    assert row.lost_tokens == (found["cached_tokens_lost"] if found else 0)
    assert row.miss_cause == (found["cause"] if row.lost_tokens else None)
    if found:
        assert reused == found["token"] // ENGINE_BLOCK * ENGINE_BLOCK


def verify(env, folder, model_id, url):
    prices = "input_price = 0\noutput_price = 0"
    (folder / "c.toml").write_text(
        f'[models."{model_id}"]\nengine_url = "{url}"\nengine_model = "m"\n{prices}'
    )
    return tokentell(env | {"TOKENTELL_CONFIG": str(folder / "c.toml")}, "verify", model_id)


@on_whole_servers
def test_verify_passes(vllm, models_dir, tmp_path):
    outcome = verify(
        environment(tmp_path, TOKENTELL_MODELS_DIR=models_dir), tmp_path, vllm.model.id, vllm.url
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "effort none" in outcome.stdout


def test_verify_names_a_tokenizer_that_transformers_rebuilt(real_hub, tmp_path):
    assert tokentell(real_hub, "models", "pull", SMOL, "--to", tmp_path).returncode == 0
    files = files_of(Catalogue(Settings(models_dir=tmp_path)).find(SMOL))
    with peers.weightless_vllm(
        peers.Subject("SmolLM2", SMOL, "llama", "hf", "hermes"), files, "Seven."
    ) as server:
        outcome = verify(real_hub, tmp_path, SMOL, f"http://127.0.0.1:{server.port}/v1")
    assert "numbers" in outcome.stdout, outcome.stderr
    (line,) = (line for line in outcome.stdout.splitlines() if line.startswith("a list of numbers"))
    assert '"tokenizer_class": "TokenizersBackend"' in line
