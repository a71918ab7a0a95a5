"""Generation through real gunicorn, with the real SDKs and their stream helpers."""

import json
import socket
import sqlite3
from contextlib import closing

import anthropic
import openai
import pytest

from engine import DIE, DONE, HANG, Engine, answer, call_delta, delta, finish, running, usage
from processes import environment, serving, tokentell, wait_for
from support import DEEPSEEK, HELLO, function
from tokentell.formats import read_request
from tokentell.prompts.preparer import Preparer

SCHEMA = {"type": "object", "properties": {}}
TURN = answer(
    *(
        delta(reasoning_content="Let me "),
        delta(reasoning_content="look."),
        delta(content="One "),
        delta(content="moment."),
    ),
    *(
        call_delta(0, '{"shelf"', "stock"),
        call_delta(1, '{"shelf": ', "stock"),
        call_delta(0, ": 1}"),
        call_delta(1, "2}"),
    ),
    call_delta(2, "", "close"),
    reason="tool_calls",
)
CALLS = [("id0", "stock", {"shelf": 1}), ("id1", "stock", {"shelf": 2}), ("id2", "close", {})]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, deepseek_dir):
    home = tmp_path_factory.mktemp("stack")
    with running(Engine()) as engine:
        (home / "c.toml").write_text(
            f'[models."{DEEPSEEK}"]\nengine_url = "{engine.url}"\ninput_price = 1\noutput_price = 2'
        )
        variables = {
            "TOKENTELL_MODELS_DIR": deepseek_dir,
            "TOKENTELL_CONFIG": home / "c.toml",
            "TOKENTELL_API_KEYS": "k",
        }
        with serving(environment(home, **variables), home / "log") as up:
            up.engine, up.database = engine, home / "data/tokentell.db"
            yield up


@pytest.fixture
def engine(stack):
    stack.engine.reset()
    return stack.engine


@pytest.fixture
def gpt(stack):
    with openai.OpenAI(
        base_url=f"{stack.url}/v1", api_key="k", max_retries=0, _strict_response_validation=True
    ) as client:
        yield client


@pytest.fixture
def claude(stack):
    with anthropic.Anthropic(
        base_url=stack.url, api_key="k", max_retries=0, _strict_response_validation=True
    ) as client:
        yield client


def chat_both_ways(gpt, **request):
    yield gpt.chat.completions.create(model=DEEPSEEK, messages=HELLO, **request)
    with gpt.chat.completions.stream(model=DEEPSEEK, messages=HELLO, **request) as stream:
        yield stream.get_final_completion()


def messages_both_ways(claude, **request):
    yield claude.messages.create(model=DEEPSEEK, messages=HELLO, max_tokens=9, **request)
    with claude.messages.stream(model=DEEPSEEK, messages=HELLO, max_tokens=9, **request) as stream:
        yield stream.get_final_message()


def responses_both_ways(gpt, **request):
    yield gpt.responses.create(model=DEEPSEEK, input="Hello", **request)
    with gpt.responses.stream(model=DEEPSEEK, input="Hello", **request) as stream:
        yield stream.get_final_response()


def test_chat_completions(gpt, engine):
    engine.script = TURN
    for completion in chat_both_ways(gpt):
        (choice,) = completion.choices
        message = choice.message
        assert (message.reasoning_content, message.content, choice.finish_reason) == (
            "Let me look.",
            "One moment.",
            "tool_calls",
        )
        assert [
            (c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls
        ] == CALLS
        assert (completion.usage.prompt_tokens, completion.usage.total_tokens) == (84, 89)


def test_messages(claude, engine):
    engine.script = TURN
    for message in messages_both_ways(claude):
        thought, text, *calls = message.content
        assert (thought.thinking, text.text, message.stop_reason) == (
            "Let me look.",
            "One moment.",
            "tool_use",
        )
        assert [(call.id, call.name, call.input) for call in calls] == CALLS
        assert (message.usage.input_tokens, message.usage.output_tokens) == (84, 5)


def test_responses(gpt, engine):
    engine.script = TURN
    for response in responses_both_ways(gpt):
        thought, _, *calls = response.output
        assert (thought.content[0].text, response.output_text, response.status) == (
            "Let me look.",
            "One moment.",
            "completed",
        )
        assert [(call.call_id, call.name, json.loads(call.arguments)) for call in calls] == CALLS
        assert response.usage.total_tokens == 89


def test_arguments_stream_as_they_come(gpt, engine):
    engine.script = answer(
        call_delta(0, "{", "a"), call_delta(0, "}"), call_delta(1, "{", "b"), call_delta(1, "}")
    )
    stream = gpt.responses.create(model=DEEPSEEK, input="Hello", stream=True)
    assert [e.delta for e in stream if e.type == "response.function_call_arguments.delta"] == [
        "{",
        "}",
        "{",
        "}",
    ]


def test_calls_go_back_in_the_callers_spelling(gpt, engine):
    tools = [
        {
            "type": "namespace",
            "name": "pantry",
            "description": "",
            "tools": [{"type": "function", "name": "stock"}],
        },
        {"type": "custom", "name": "patch"},
        {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
        {"type": "web_search"},
    ]
    patch = call_delta(1, '{"input": "a\\nb"}', "patch")
    engine.script = answer(
        call_delta(0, "{}", "pantry__stock"), patch, call_delta(2, '{"q": 1}', "tool_search")
    )
    for response in responses_both_ways(gpt, tools=tools):
        stock, edit, search = response.output
        assert (stock.namespace, stock.name, edit.input, search.arguments) == (
            "pantry",
            "stock",
            "a\nb",
            {"q": 1},
        )
    engine.script = answer(patch)
    reply = next(chat_both_ways(gpt, tools=[{"type": "custom", "custom": {"name": "patch"}}]))
    assert reply.choices[0].message.tool_calls[0].custom.input == "a\nb"
    for reply in chat_both_ways(gpt, functions=[function("patch")["function"]]):
        assert (reply.choices[0].message.function_call.name, reply.choices[0].finish_reason) == (
            "patch",
            "function_call",
        )


def test_stop_reasons(gpt, claude, engine):
    engine.script = [delta(content="a"), finish(stop_reason="END"), usage(), DONE]
    for message in messages_both_ways(claude, stop_sequences=["END"]):
        assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "END")
    engine.script = answer(reason="length")
    assert {message.stop_reason for message in messages_both_ways(claude)} == {"max_tokens"}
    assert next(responses_both_ways(gpt)).incomplete_details.reason == "max_output_tokens"


def test_each_sdk_raises_when_the_engine_dies_in_mid_stream(gpt, claude, engine):
    engine.script = [delta(content="Sev"), DIE]
    with pytest.raises(openai.APIError, match="broke off"):
        list(gpt.chat.completions.create(model=DEEPSEEK, messages=HELLO, stream=True))
    with pytest.raises(openai.APIError, match="broke off"):
        list(gpt.responses.create(model=DEEPSEEK, input="Hello", stream=True))
    with pytest.raises(anthropic.APIError, match="broke off"):
        list(claude.messages.create(model=DEEPSEEK, messages=HELLO, max_tokens=9, stream=True))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("said", "output"), [([], 0), ([delta(content="Hello, world")], 3)])
def test_a_caller_who_hangs_up_stops_the_engine_and_pays_for_what_was_made(
    stack, engine, stream, said, output
):
    def last_row():
        with closing(sqlite3.connect(stack.database)) as database:
            query = "SELECT outcome, output_tokens, cost_nanodollars FROM usage_log ORDER BY id DESC"
            return database.execute(query).fetchone()

    engine.script = [*said, HANG]
    body = json.dumps({"model": DEEPSEEK, "messages": HELLO, "stream": stream})
    head = "POST /v1/messages HTTP/1.1\r\nHost: a\r\nx-api-key: k\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", int(stack.url.rpartition(":")[2]))) as caller:
        caller.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for(lambda: engine.requests and last_row() == ("unfinished", 0, 0))
    assert engine.hung_up.wait(30)
    wait_for(lambda: last_row()[0] != "unfinished")
    assert last_row() == ("hung_up", output, 84 * 1000 + output * 2000)


def test_verify_names_each_difference(stack, engine):
    engine.script = answer(prompt=89, cached=None)  # right for the first conversation alone
    outcome = tokentell(stack.env, "verify", DEEPSEEK, "--json")
    problems = [finding["problem"] for finding in json.loads(outcome.stdout)]
    assert (outcome.returncode, problems[:3]) == (1, ["", "differs", "differs"])
    assert "--enable-cache-report" in problems[-1]


def test_verify_names_an_engine_that_drops_tools(stack, engine, catalogue):
    def as_sglang(body):
        tools = [] if body.get("tool_choice") == "none" else body.get("tools")
        return answer(
            prompt=Preparer(catalogue).count(
                catalogue.find(DEEPSEEK), read_request("chat", body | {"tools": tools})
            )
        )

    engine.script = as_sglang
    findings = json.loads(tokentell(stack.env, "verify", DEEPSEEK, "--json").stdout)
    (failed,) = (finding for finding in findings if finding["problem"])
    assert failed["check"] == "tool_choice none"
    assert 'engine_type = "sglang"' in failed["problem"]
