"""What a router in front of replicas is told, and the health of an engine."""

import json

import pytest

from gateway import PATHS
from processes import environment, free_port, tokentell
from support import DEEPSEEK, HELLO, say
from tokentell import SettingsError
from tokentell.settings import load_settings

RULES = "Keep the pantry tidy. " * 800
TURN = [say("assistant", "Seven."), say("user", RULES)]
TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def session(gateway, messages, format_name="chat", headers=(), **fields):
    gateway.client.environ_base |= (
        added := {f"HTTP_{k.upper().replace('-', '_')}": v for k, v in dict(headers).items()}
    )
    assert gateway.post(format_name, {"messages": messages}, **fields).status_code == 200
    for name in added:
        del gateway.client.environ_base[name]
    return gateway.engine.headers["X-Session-Id"]


def test_a_conversation_keeps_its_id_as_it_grows_on_any_endpoint_and_under_a_clock(gateway):
    clocks = ["2027-01-04T09:59:58.1Z", "2027-01-04T10:00:03.25Z"]
    ids = {
        session(gateway, [say("system", f"It is {now}. {RULES}"), *HELLO, *TURN * turns], format_name)
        for now in clocks
        for format_name in PATHS
        for turns in range(3)
    }
    assert len(ids) == 1


def test_a_greeting_is_part_of_the_opening(gateway):
    def ids(question):
        clocks = "11:59 AM", "12:01 PM", "9h05"
        greeting = say("assistant", "How can I help?")
        return {
            session(gateway, [say("system", f"It is {now}. {RULES}"), greeting, question, *TURN * turns])
            for now in clocks
            for turns in range(4)
        }

    plums, figs = ids(say("user", "Plums?")), ids(say("user", "Figs?"))
    assert (len(plums), len(figs), len(plums | figs)) == (1, 1, 2)


def test_conversations_that_open_otherwise_have_other_ids(gateway):
    openings = [
        HELLO,
        [*HELLO, say("user", "Count the jars.")],
        *([say("system", f"You keep shelf {n}."), *HELLO] for n in (1, 2)),
    ]
    ids = [*(session(gateway, own) for own in openings), session(gateway, HELLO, key="other")]
    assert len(set(ids)) == 5


@pytest.mark.parametrize(
    "hint",
    [
        lambda name: {"headers": {"X-Session-Id": name}},
        lambda name: {"headers": {"X-Claude-Code-Session-Id": "s", "X-Claude-Code-Agent-Id": name}},
        lambda name: {"prompt_cache_key": name},
        lambda name: {"metadata": {"user_id": json.dumps({"device_id": "d", "session_id": name})}},
    ],
)
def test_the_clients_own_hint_wins_and_is_not_passed_on(gateway, hint):
    first = session(gateway, HELLO, **hint("pantry é"))
    assert session(gateway, [say("user", "A summary."), *TURN], **hint("pantry é")) == first
    assert "pantry" not in str(gateway.engine.headers)
    assert session(gateway, HELLO, **hint("cellar")) != first
    assert session(gateway, HELLO, key="other", **hint("pantry é")) != first


@pytest.mark.parametrize(
    "fields", [{"metadata": {"user_id": "ann"}}, {"user": "ann"}, {"prompt_cache_key": 5}]
)
def test_a_user_is_no_session(gateway, fields):
    assert session(gateway, HELLO, **fields) == session(gateway, HELLO)


@pytest.mark.parametrize(("given", "sent"), [(TRACE, TRACE), (f"{TRACE} x", None)])
def test_the_request_id_and_a_sound_trace_reach_the_engine(gateway, given, sent):
    session(gateway, HELLO, headers={"traceparent": given, "tracestate": "a=1", "X-Request-Id": "theirs"})
    assert gateway.engine.headers["X-Request-Id"] == gateway.last_row().request_id
    assert gateway.engine.headers["traceparent"] == sent
    assert gateway.engine.headers["tracestate"] == (sent and "a=1")


@pytest.mark.parametrize(
    "url",
    [
        ["http://a/v1", "http://b/v1"],
        "http://a/v1,http://b/v1",
        "http://a/v1 http://b/v1",
        "http://a:1,b:2/v1",
    ],
)
def test_several_addresses_point_to_the_router(tmp_path, url):
    (tmp_path / "c.toml").write_text(f'[models."{DEEPSEEK}"]\nengine_url = {json.dumps(url)}')
    with pytest.raises(SettingsError, match=r"engine_url: Give one address.*docs/replicas\.md"):
        load_settings({"TOKENTELL_CONFIG": str(tmp_path / "c.toml")})


def test_the_command_shows_which_engines_answer(tmp_path, engine):
    table = '[models.{}]\nclosed = true\nengine_url = "{}"\ninput_price = 0\noutput_price = 0\n'
    (tmp_path / "c.toml").write_text(
        table.format("a", engine.url) + table.format("b", f"http://127.0.0.1:{free_port()}/v1")
    )
    env = environment(tmp_path, TOKENTELL_CONFIG=tmp_path / "c.toml")
    engines = {own["id"]: own["engine"] for own in json.loads(tokentell(env, "models", "--json").stdout)}
    assert engines.items() >= {"a": "up", "b": "down", DEEPSEEK: None}.items()
    shown = tokentell(env, "models")
    assert shown.stdout.splitlines()[-1].split()[:3] == ["b", "closed", "down"]
    assert "the engine of b is down: [Errno 111] Connection refused" in shown.stderr
