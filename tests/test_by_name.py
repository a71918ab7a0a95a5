"""Models named by folder or repository, `tokentell models add`, and what a template leaves out."""

import json
import tomllib

import pytest

from added import catalogue_of, service_of
from processes import environment, tokentell
from support import CHATML, DEEPSEEK, HELLO, call, calling, function, model_folder, result
from tokentell import Counter, ModelSettings, ModelUnavailable, Settings, UnknownModel

REPOSITORY = "deepseek-ai/DeepSeek-V4-Flash-0731"
HELLO_TOKENS = len("<user\nHello>\n<assistant")
WITH_TOOLS = {"messages": HELLO, "tools": [function()]}
WITH_CALLS = {"messages": [*HELLO, calling(call("a")), result("a")]}


@pytest.fixture
def folder(tmp_path):
    return model_folder(tmp_path / "my model")


@pytest.fixture
def env(tmp_path):
    return environment(tmp_path)


def test_a_folder_is_a_name_in_every_command(env, folder, tmp_path):
    (body := tmp_path / "body.json").write_text(json.dumps({"messages": HELLO}))
    assert tokentell(env, "count", "-m", folder, text="jar").stdout == "3\n"
    assert tokentell(env, "inspect", "-m", f"{folder}/", body).stdout.startswith(f"{HELLO_TOKENS} tokens")
    assert f"part at token {HELLO_TOKENS}" in tokentell(env, "diff", "-m", folder, body, body).stdout


def test_python_takes_folders_and_repositories(folder, deepseek_dir):
    counter = Counter(Settings(models_dir=deepseek_dir))
    assert counter.count_request({"model": str(folder), "messages": HELLO}) == HELLO_TOKENS
    by_id = counter.count_request({"model": DEEPSEEK, "messages": HELLO})
    assert counter.count_request({"model": REPOSITORY.lower(), "messages": HELLO}) == by_id
    switched_off = Counter(Settings(models_dir=deepseek_dir, models={DEEPSEEK: ModelSettings(enabled=False)}))
    assert switched_off.count_request({"model": REPOSITORY, "messages": HELLO}) == by_id


@pytest.mark.parametrize("name", ["", "nothing", "./no/such/folder", "a/b/c", "a/../b", "x" * 5000, "a\0b"])
def test_a_name_that_is_none_of_these(name):
    with pytest.raises(UnknownModel):
        Counter(Settings()).count_text(name, "jar")


def test_the_service_has_only_the_operators_models(client, folder):
    for name in REPOSITORY, str(folder):
        reply = client.post("/v1/tokenize", json={"model": name, "text": "jar"})
        assert "unknown model" in reply.json["error"]["message"]


def test_a_gguf_is_named_with_the_remedy(tmp_path):
    (gguf := tmp_path / "own-Q4.gguf").touch()
    for name in tmp_path, gguf:
        with pytest.raises(
            ModelUnavailable, match=r"only own-Q4\.gguf.*repository that it was converted from"
        ):
            Counter(Settings()).count_text(str(name), "jar")


@pytest.mark.parametrize("before", [b"", b"# Ours\ncache_seconds = 9 # short", b"\xef\xbb\xbf# Ours\r\n"])
def test_adding_keeps_what_the_file_had(env, folder, tmp_path, before):
    (config := tmp_path / "c.toml").write_bytes(before)
    env["TOKENTELL_CONFIG"] = str(config)
    added = tokentell(env, "models", "add", folder, "--id", 'a "b".c')
    assert "no place for tools or calls" in added.stdout, added.stderr
    assert config.read_bytes().startswith(before)
    assert tomllib.loads(config.read_text("utf-8-sig"))["models"] == {'a "b".c': {"folder": str(folder)}}
    assert tokentell(env, "count", "-m", 'a "b".c', text="jar").stdout == "3\n"


@pytest.mark.parametrize(
    ("before", "name", "named"),
    [
        ("", "empty", "none of tokenizer.json"),
        ('[models."MY MODEL"]\nfolder = "."', "my model", "is taken"),
        ("models = {}", "my model", "Write this there:\n[models."),
    ],
)
def test_what_cannot_be_added_changes_nothing(env, folder, tmp_path, before, name, named):
    (config := tmp_path / "c.toml").write_text(before)
    (tmp_path / "empty").mkdir()
    added = tokentell(env | {"TOKENTELL_CONFIG": str(config)}, "models", "add", tmp_path / name)
    assert added.returncode == 1
    assert named in added.stderr
    assert config.read_text() == before


def test_the_command_says_what_is_left_out(env, folder):
    counted = tokentell(env, "count", "-m", folder, "--request", "chat", text=json.dumps(WITH_TOOLS))
    assert int(counted.stdout) == HELLO_TOKENS
    assert "no place for tools" in counted.stderr
    assert "no place for calls" in tokentell(env, "inspect", "-m", folder, text=json.dumps(WITH_CALLS)).stdout


def test_the_service_says_it_and_refuses_the_generation(
    folder, tmp_path, engine, settings, accounts, monkeypatch
):
    listing = model_folder(tmp_path / "listing", "{{ tools }}" + CHATML)
    service = service_of(catalogue_of(own=folder, listing=listing), engine, settings, accounts, monkeypatch)
    for chat, lost in (WITH_TOOLS, "tools"), (WITH_CALLS, "calls"):
        inspected = service.inspect(chat, model="own", models=["own"]).json
        assert inspected["left_out"] == inspected["models"][0]["left_out"] == [lost]
        assert f"no place for {lost}" in service.post("chat", chat, model="own").json["error"]["message"]
    assert not engine.requests
    assert service.inspect({"messages": HELLO}, model="own").json["left_out"] == []
    assert service.post("chat", WITH_TOOLS, model="own", tool_choice="none").status_code == 200
    assert service.post("chat", WITH_TOOLS, model="listing").status_code == 200
    assert service.client.get("/v1/models/own").json["left_out"] == ["tools", "calls"]
    assert service.client.get("/v1/models/listing").json["left_out"] == ["calls"]
