"""`tokentell count` on folders and JSON Lines, and telling a body's format."""

import json
import os
import pty
import subprocess
import termios
import time

import pytest

from conformance.check import as_messages, as_responses
from processes import BIN, environment
from support import DEEPSEEK, HELLO, REQUESTS, image_bytes, say
from tokentell import Counter, InvalidRequest, Settings
from tokentell.datasets import parallel
from tokentell.formats.recognition import recognise

HI = 84  # HELLO's tokens on DeepSeek, by deepseek-recipe


def chat(words=0):
    return {"messages": [say("user", "Hello" + " jar" * words)]}


def write(path, *lines, ending="\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(ending.join(own if type(own) is str else json.dumps(own) for own in lines).encode())


def report(run, *words, **variables):
    return json.loads(run("count", *words, "--json", **variables).stdout)


def test_totals_percentiles_the_window_and_the_cost(run, tmp_path):
    write(tmp_path / "a.jsonl", *map(chat, range(100)))
    config = f'[models."{DEEPSEEK}"]\ninput_price = 2\noutput_price = 9\ncontext_window = {HI + 97}'
    (tmp_path / "c.toml").write_text(config)
    (totals,) = report(run, "a.jsonl", "-m", DEEPSEEK, TOKENTELL_CONFIG="c.toml")["totals"]
    tokens = 100 * HI + 4950
    assert (totals["records"], totals["tokens"], totals["input_cost_nanodollars"]) == (
        100,
        tokens,
        tokens * 2000,
    )
    ranks = {"min": 0, "p50": 49, "p90": 89, "p95": 94, "p99": 98, "max": 99}
    assert totals["percentiles"] == {name: HI + words for name, words in ranks.items()}
    assert [(own["line"], own["tokens"]) for own in totals["first_over_window"]] == [
        (99, HI + 98),
        (100, HI + 99),
    ]
    shown = run(
        "count", "a.jsonl", "-m", DEEPSEEK, "--max-tokens", str(HI + 9), TOKENTELL_CONFIG="c.toml"
    ).output
    assert all(
        text in shown for text in ("13,350 tokens", "$0.0267", ": 90 records", "a.jsonl:11: 94", "80 more")
    )


def test_every_kind_of_line_names_its_own_model_and_format(run, tmp_path):
    own, named = REQUESTS["call"], {"model": DEEPSEEK}
    write(
        tmp_path / "batch",
        {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": named | own},
        {"custom_id": "b", "method": "POST", "url": "/v1/responses", "body": named | as_responses(own)},
        {"custom_id": "c", "params": named | as_messages(own)},
        *(named | spell(own) for spell in (dict, as_messages, as_responses)),
    )
    one = int(run("count", "--request", "chat", text=json.dumps(named | own)).stdout)
    lines = map(json.loads, run("count", "batch", "--each").stdout.splitlines())
    assert [(line["line"], line["tokens"]) for line in lines] == [(n, one) for n in range(1, 7)]


def test_a_bad_line_or_file_is_named_and_spoils_no_other(run, tmp_path):
    bad = {
        '{"messages": [': "not JSON",
        '{"messages": [{"role": "human"}]}': "messages[0].role",
        '{"prompt": "a", "completion": "b"}': "it has 'prompt', 'completion'",
        '{"instruction": "a", "input": "b", "output": "c"}': "`instruction` would go uncounted",
        '{"url": "/v1/embeddings", "body": {"input": "a"}}': "/v1/embeddings is not counted",
        json.dumps(chat() | {"chosen": "a", "rejected": "b"}): "`chosen` would go uncounted",
        "7": "object",
    }
    write(
        tmp_path / "set/a.jsonl", chat(), *bad, "", HELLO, '"Hello, world"', {"text": "Hello, world", "id": 7}
    )
    write(tmp_path / "set/.git/config", "hidden")
    (tmp_path / "set/b.png").write_bytes(image_bytes(9, 9))
    (tmp_path / "set/c.txt").write_text("Hello, world")
    outcome = run("count", "set", "-m", DEEPSEEK, "--json")
    answer = json.loads(outcome.stdout)
    assert [(own["input"], own["tokens"]) for own in answer["inputs"]] == [
        ("set/a.jsonl", 2 * HI + 6),
        ("set/c.txt", 3),
    ]
    assert [own["line"] for own in answer["errors"]] == [*range(2, 9), None]
    for own, cause in zip(answer["errors"], [*bad.values(), "not UTF-8"], strict=True):
        assert cause in own["error"]
    assert (outcome.exit_code, answer["failed"]) == (1, 8)
    assert "set/a.jsonl:2: " in run("count", "set", "-m", DEEPSEEK).stderr


@pytest.mark.parametrize("name", ["a.jsonl", "A.JSONL", "a.json", "-"])
@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", "\n\n"), ("", " \n")])
def test_lines_as_people_save_them(run, tmp_path, name, start, ending):
    text = start + ending.join(json.dumps(chat(n)) for n in range(3))
    (tmp_path / name).write_bytes(text.encode())
    assert report(run, name, "-m", DEEPSEEK, text=text)["totals"][0]["tokens"] == 3 * HI + 3


def test_text_stays_text(run, tmp_path, deepseek_dir):
    write(tmp_path / "a.jsonl", chat(), chat())
    write(tmp_path / "a.txt", "Examples:", chat(), chat())
    write(tmp_path / "a.json", chat())
    assert "looks like a request" in run("count", "a.json", "-m", DEEPSEEK).stderr
    counter = Counter(Settings(models_dir=deepseek_dir))
    for words in ["a.jsonl", "--text"], ["a.txt"], ["a.json"]:
        expected = counter.count_text(DEEPSEEK, (tmp_path / words[0]).read_text())
        assert run("count", *words, "-m", DEEPSEEK).stdout == f"{expected}\n"


@pytest.mark.parametrize("indent", [None, 2])
def test_one_json_list_of_requests_is_named(run, tmp_path, indent):
    for name, words in ("a.jsonl", []), ("a.json", ["--finished"]):
        write(tmp_path / name, json.dumps([chat(), chat()], indent=indent))
        assert "it is one JSON list" in run("count", name, "-m", DEEPSEEK, *words).stderr


def test_a_text_column_counts_only_where_there_are_no_messages(run):
    lines = [{"text": "Hello, world"}, chat() | {"text": "Hello, world"}]
    assert (
        report(run, "-m", DEEPSEEK, text="\n".join(map(json.dumps, lines)))["totals"][0]["tokens"] == 3 + HI
    )


def test_one_request_with_an_item_to_a_line_is_one_request(run):
    text = '{"messages": [\n{"role": "user", "content": "Hello"}\n], "x": [\n{"input": 1}\n]}'
    assert run("count", "--request", "chat", "-m", DEEPSEEK, text=text).stdout == f"{HI}\n"


def test_finished_conversations_open_no_reply(run, tmp_path):
    write(tmp_path / "a.jsonl", {"messages": [*HELLO, say("assistant", "Hello")]})
    assert "give --finished" in run("count", "a.jsonl", "-m", DEEPSEEK).stderr
    answer = report(run, "a.jsonl", "-m", DEEPSEEK, "--finished")
    assert answer["totals"][0]["tokens"] == HI + len(["</think>", "Hello", "<｜end▁of▁sentence｜>"])


def test_processes_give_the_same_counts_in_order(run, tmp_path, monkeypatch):
    write(tmp_path / "a.jsonl", *(chat(n % 97) if n % 500 else "{" for n in range(6000)))
    alone = run("count", "a.jsonl", "-m", DEEPSEEK, "--each", "-j", "1").stdout
    monkeypatch.setattr(parallel, "WORTH_PROCESSES", 1)
    assert run("count", "a.jsonl", "-m", DEEPSEEK, "--each", "-j", "2").stdout == alone
    assert alone.count("\n") == 6000


def test_a_terminal_gets_a_progress_bar(tmp_path, deepseek_dir):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command, env = (
        [BIN / "tokentell", "count", "-m", DEEPSEEK, "-j1"],
        environment(tmp_path, TOKENTELL_MODELS_DIR=deepseek_dir),
    )
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal
    ) as own:
        for _ in range(2):
            own.stdin.write(f"{json.dumps(chat())}\n".encode() * 3000)
            time.sleep(1.1)
        assert own.communicate()[0].startswith(f"{6000 * HI:,} tokens".encode())
    os.close(terminal)
    assert b"B/s" in os.read(screen, 9999)
    os.close(screen)


def test_python_and_a_batch_give_the_commands_totals(run, tmp_path, client, deepseek_dir):
    lines = [chat(5), {"params": as_messages(chat())}, HELLO, "Hello, world", {}]
    write(tmp_path / "a.jsonl", *map(json.dumps, lines))
    counter, expected = Counter(Settings(models_dir=deepseek_dir)), report(run, "a.jsonl", "-m", DEEPSEEK)
    assert counter.count_dataset("a.jsonl", DEEPSEEK) == expected
    assert counter.count_dataset(iter(lines), DEEPSEEK)["totals"] == expected["totals"]
    batch = {"model": DEEPSEEK, "items": lines, "format": "auto", "totals": True}
    totals = client.post("/v1/tokenize/batch", json=batch).json["totals"]
    assert (totals | {"left_out": []}, totals["tokens"]) == (expected["totals"][0], 3 * HI + 8)


@pytest.mark.parametrize("name", REQUESTS)
def test_a_recognised_body_counts_as_in_its_own_format(client, name):
    def tokens(format_name, request):
        asked = json.dumps({"model": DEEPSEEK, "format": format_name, "request": request})
        return client.post("/v1/inspect", data=asked, content_type="application/json").json["tokens"]

    for format_name, spell in {"chat": dict, "messages": as_messages, "responses": as_responses}.items():
        assert tokens("auto", spell(REQUESTS[name])) == tokens(format_name, spell(REQUESTS[name]))


def test_a_body_that_leaves_doubt_is_refused():
    body = {"messages": [*HELLO, say("assistant", "There are")], "max_tokens": 9}
    with pytest.raises(InvalidRequest, match="name the format"):
        recognise("auto", body)
    assert recognise("auto", body | {"system": "Be brief."})[0] == "messages"
    assert recognise("auto", body | {"reasoning_effort": "low"})[0] == "chat"
