import csv
import json
import re

import pytest

from conformance.check import as_messages
from support import DEEPSEEK, GLM, HELLO, REQUESTS, model_folder, say


def test_one_count_is_a_bare_number(run):
    assert run("count", "-m", DEEPSEEK, text="\ufeffHello, world").output == "3\n"


def test_a_request_names_its_own_model(run):
    body = json.dumps({"model": DEEPSEEK, **as_messages(REQUESTS["user"])})
    assert run("count", "--request", "messages", text=body).output == "90\n"


def test_several_files_as_json(run, tmp_path):
    (tmp_path / "a").write_text("Hello, world")
    (tmp_path / "b").touch()
    assert json.loads(run("count", "a", "b", "-m", DEEPSEEK, "--json").stdout) == [
        {"tokens": 3, "model": DEEPSEEK, "input": "a"},
        {"tokens": 0, "model": DEEPSEEK, "input": "b"},
    ]


def test_every_model_as_a_table(run):
    outcome = run("count", text="Hello, world")
    rows = {line.split()[1]: line.split()[0] for line in outcome.stdout.splitlines()[1:]}
    assert (outcome.exit_code, len(rows), rows[DEEPSEEK], rows[GLM]) == (0, 13, "3", "-")
    assert f"{GLM} is unavailable" in outcome.stderr


@pytest.mark.parametrize(
    ("words", "text", "named"),
    [
        (["-m", GLM], "a", "HF_HUB_OFFLINE is set"),
        (["-m", "other"], "a", "unknown model: other"),
        (["-m", DEEPSEEK], "é".encode("utf-16"), "not UTF-8"),
        (["-m", DEEPSEEK, "--request", "chat"], "{", "not JSON"),
        (["-m", DEEPSEEK, "--request", "chat"], "{}", "send `text` or `messages`"),
        (["-m", DEEPSEEK, "--request", "responses"], '{"messages": []}', "in another format"),
    ],
)
def test_a_failed_count_prints_no_number(run, words, text, named):
    outcome = run("count", *words, text=text)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert named in outcome.stderr


def test_models_says_what_is_ready_and_what_is_pinned(run, tmp_path):
    model_folder(tmp_path / "other")
    (tmp_path / "c.toml").write_text('[models."Hy3-W8A16"]\nfolder = "other"')
    listed = {
        item["id"]: item for item in json.loads(run("models", "--json", TOKENTELL_CONFIG="c.toml").stdout)
    }
    summary = {
        name: (item["state"], [file["pin"] for file in item["files"]]) for name, item in listed.items()
    }
    assert summary[DEEPSEEK] == ("ready", ["pinned"])
    assert summary["Hy3-W8A16"] == ("ready", ["no pin", "differs"])
    assert (summary[GLM], listed[GLM]["problem"]) == (("missing", []), "tokenizer.json is not downloaded yet")


def test_two_revisions_of_one_repository_are_not_pulled_into_one_folder(run, tmp_path):
    (tmp_path / "c.toml").write_text(f'[models.new]\nlike = "{DEEPSEEK}"\nrevision = "main"')
    assert "two revisions" in run("models", "pull", "new", "--to", "out", TOKENTELL_CONFIG="c.toml").stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["8000", "127.0.0.1:99999"])
def test_a_wrong_address_is_named(run, address):
    assert "give HOST:PORT" in run("serve", "--bind", address).stderr


def test_keys_from_creation_to_revocation(run, tmp_path):
    created = [run("keys", "create", name) for name in ("twin", "twin", "\x1b[2J")]
    assert created[0].stderr == f"Database: {tmp_path / 'tokentell.db'}\n"
    assert "has that name" in created[1].stderr
    assert "`tokentell keys list` shows them" in run("keys", "revoke", "nobody").stderr
    assert run("keys", "revoke", created[0].stdout.strip()).exit_code == 0
    assert run("keys", "create", "twin").exit_code == 0
    assert run("keys", "revoke", "twin").exit_code == 0
    records = json.loads(run("keys", "list", "--json").stdout)
    assert sorted((r["name"], bool(r["revoked_at"])) for r in records) == [
        ("\x1b[2J", False),
        *[("twin", True)] * 2,
    ]
    assert r"\x1b[2J" in run("keys", "list").stdout


def test_credit_and_limits(run):
    run("keys", "create", "ann", "--credit", "$1.50", "--rate-limit", "7")
    assert run("keys", "credit", "ann", "-.000000001").stdout.endswith(" is $1.499999999\n")
    assert "only $1.499999999 can be taken back" in run("keys", "credit", "ann", "-2").stderr
    for amount in "1,000", "1,5", "NaN", "1e3", "0.0000000001", "":
        assert "give dollars as in" in run("keys", "credit", "ann", amount).stderr
    assert run("keys", "list").stdout.split()[-2:] == ["7", "1.499999999"]
    assert run("keys", "limit", "ann", "default").stdout.endswith("may make 120 requests a minute\n")
    assert "no commas" in run("keys", "limit", "ann", "1,000").stderr
    run("keys", "revoke", "ann")
    assert "is revoked" in run("keys", "credit", "ann", "1").stderr


def test_usage_as_a_table_json_and_csv(run, gateway, accounts, settings):
    def usage(*words):
        return run(
            "usage", *words, TOKENTELL_DATA_DIR=str(settings.data_dir), TOKENTELL_API_KEYS="secret"
        ).stdout

    formula = ' =HYPERLINK("a")'
    for key in *[accounts.keys.create(formula)] * 2, "secret":
        gateway.post(key=key)
    cost = 84 * 610 + 5 * 2200
    assert usage().splitlines()[-1].split() == [
        "total",
        "3",
        "252",
        "0",
        "15",
        "0.0",
        "0.00018672",
        "0",
        "2748",
        "0",
    ]
    assert "DRIFT" in usage().splitlines()[0]  # the engine said 1,000 where we counted 84
    assert [row["cost_nanodollars"] for row in json.loads(usage("--json", "--key", "secret"))] == [cost]
    (row,) = csv.DictReader(usage("--csv", "--by", "key", "--by", "model", "--key", formula).splitlines())
    assert (row["key_name"], row["requests"], row["cost_usd"]) == ("'" + formula[1:], "2", "0.00012448")
    assert [row["engine_cached_tokens"] for row in csv.DictReader(usage("--csv").splitlines())] == [
        "1000"
    ] * 3
    assert json.loads(usage("--json", "--to", "2001-01-01")) == []


def test_fit_and_split(run):
    body = {"model": DEEPSEEK, "input": [say("user", " jar" * 500), say("assistant", "Yes."), *HELLO]}
    fitted = run("fit", "--max-tokens", "100", text=json.dumps(body))
    assert json.loads(fitted.stdout) == body | {"input": HELLO}
    assert fitted.stderr.startswith(f"84 tokens on {DEEPSEEK}. Dropped: 2 of its items")
    refused = run("fit", "--max-tokens", "83", text=json.dumps(body))
    assert (refused.exit_code, refused.stdout, "cannot fit in 83" in refused.stderr) == (1, "", True)
    lines = run("split", "-m", DEEPSEEK, "--max-tokens", "4", text="Hello, world. Hello, world").stdout
    assert list(map(json.loads, lines.splitlines())) == [
        {"text": "Hello, world.", "tokens": 4},
        {"text": " Hello, world", "tokens": 3},
    ]


def test_inspect_and_diff(run, tmp_path):
    for name, text in ("a", "It is 09:41."), ("b", "It is \x1b[2J"):
        body = {"model": DEEPSEEK, "system": text, "messages": REQUESTS["user"]["messages"]}
        (tmp_path / name).write_text(json.dumps(body))
    shown = run("inspect", "b", "-f", "messages", "--effort", "none", "--include", "prompt").stdout
    assert re.search(r"\n +7 +7\.\d% +## +user +messages\[0\] +What is the weather in Paris\?\n", shown)
    compared = run("diff", "a", "b", "-f", "messages").stdout
    assert compared.startswith("system_changed: The system text changed.\nThey part at token 8")
    assert ("It is 09:41." in compared, r"It is \x1b[2J" in compared, "\x1b" in shown + compared) == (
        True,
        True,
        False,
    )
    assert json.loads(run("diff", "a", "a", "-f", "messages", "--json").stdout)["divergence"]["token"] > 90
    assert "is it in another format?" in run("inspect", "a", "-f", "chat").stderr
    assert run("inspect", "b").stdout.splitlines()[0] == shown.splitlines()[0]
    assert run("inspect", "-f", "text", "-m", DEEPSEEK, text="Hello, world").stdout.startswith("3 tokens on")
    assert not (tmp_path / "tokentell.db").exists()
