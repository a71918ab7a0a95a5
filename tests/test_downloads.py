"""Model files from a stand-in hub on loopback, and from the real one."""

import hashlib
import json
import os
import socket
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from conformance.check import Service
from processes import environment, free_port, serving, tokentell, wait_for
from support import CHATML, DEEPSEEK, GLM, HELLO, SMOL, model_folder

PINNED = "cf457fa734ab149ffef225f80893eb38c6ff5cdc"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        data = (self.server.folder / self.path.rpartition("/")[2]).read_bytes()
        status, code = self.server.refusal or (200, "")
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", PINNED)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        self.server.downloads.append(self.path)
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.downloads, server.refusal = model_folder(tmp_path / "upstream"), [], None
        endpoint = f"http://127.0.0.1:{server.server_port}"
        server.env = environment(tmp_path, HF_ENDPOINT=endpoint, HF_HUB_OFFLINE=0, TOKENTELL_API_KEYS="k")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_model_is_downloaded_once_when_the_hub_comes_back(hub, tmp_path):
    def count(_=None):
        return Service(up.url, "k").count("/v1/tokenize", GLM, {"messages": HELLO})

    expected = len("<user\nHello>\n<assistant")
    with serving(hub.env, tmp_path / "log") as up, ThreadPoolExecutor(16) as pool:
        hub.refusal = (502, "")
        assert count()[0] == 503
        assert "the hub answered 502" in up.log.read_text()
        hub.refusal = None
        wait_for(lambda: list(pool.map(count, range(16))) == [expected] * 16)
    names = ["chat_template.jinja", "tokenizer.json"]
    assert sorted(hub.downloads) == [f"/zai-org/GLM-5.2/resolve/{PINNED}/{name}" for name in names]


@pytest.mark.parametrize(
    ("refusal", "named"),
    [
        ((404, "RevisionNotFound"), "no such revision. Correct this model's `revision`"),
        ((403, "GatedRepo"), "a token is needed. Accept the model's terms"),
        ((401, "RepoNotFound"), "Set HF_TOKEN"),
    ],
)
def test_the_cause_and_the_remedy_are_named(hub, refusal, named):
    hub.refusal = refusal
    assert named in tokentell(hub.env, "count", "-m", GLM).stderr


def test_a_hub_that_never_answers(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = environment(
            tmp_path, HF_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}", HF_HUB_OFFLINE=0
        )
        assert "no network to the hub" in tokentell(env, "count", "-m", GLM).stderr


def test_a_pulled_folder_serves_with_no_network_and_wins_over_the_hub(hub, tmp_path):
    assert tokentell(hub.env, "models", "pull", GLM, "--to", tmp_path / "carried").returncode == 0
    hub.downloads.clear()
    env = hub.env | {
        "TOKENTELL_MODELS_DIR": str(tmp_path / "carried"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    assert tokentell(env, "count", "-m", GLM, "--request", "responses", text='{"input": ""}').stdout == "18\n"
    assert hub.downloads == []


def test_the_small_model_from_the_real_hub(real_hub):
    counted = tokentell(real_hub, "count", "-m", SMOL, "--request", "responses", text='{"input": "Hello"}')
    assert counted.stdout == "31\n"  # from transformers


def test_an_operators_model_from_the_real_hub(real_hub, tmp_path):
    (tmp_path / "c.toml").write_text('[models.t5]\nrepository = "google-t5/t5-small"')
    env = real_hub | {"TOKENTELL_CONFIG": str(tmp_path / "c.toml")}
    text = "Plums go on shelf two."
    assert tokentell(env, "count", "-m", "t5", text=text).stdout == "7\n"  # from transformers
    assert tokentell(env | {"HF_HUB_OFFLINE": "1"}, "count", "-m", "t5", text=text).stdout == "7\n"
    fetched = {path.name for path in (tmp_path / "hub").glob("*/snapshots/*/*")}
    assert fetched == {"config.json", "tokenizer.json", "tokenizer_config.json"}


@pytest.mark.parametrize(
    ("repository", "tokens"), [("HuggingFaceTB/SmolLM3-3B", 17), ("ibm-granite/granite-4.0-350m", 20)]
)
def test_a_model_counts_by_name_from_an_empty_cache(real_hub, repository, tokens):
    body = '{"instructions": "Be brief. /system_override", "input": "Hello"}'  # or SmolLM3 writes the date
    for env in real_hub, real_hub | {"HF_HUB_OFFLINE": "1"}:
        counted = tokentell(env, "count", "-m", repository, "--request", "responses", text=body)
        assert counted.stderr == ""
        assert int(counted.stdout) == tokens  # from transformers


def test_adding_a_model_pins_its_commit(real_hub, tmp_path):
    env = real_hub | {"TOKENTELL_CONFIG": str(config := tmp_path / "new.toml")}
    added = tokentell(env, "models", "add", "HuggingFaceTB/SmolLM3-3B")
    assert "no place for calls" in added.stdout, added.stderr
    (snapshot,) = (tmp_path / "hub").glob("*/snapshots/*")
    assert tomllib.loads(config.read_text())["models"]["SmolLM3-3B"]["revision"] == snapshot.name
    assert tokentell(env | {"HF_HUB_OFFLINE": "1"}, "count", "-m", "smollm3-3b", text="jar").stdout == "1\n"


def cache_entry(home, repository, commit, folder, names=None, branch="main"):
    """What transformers and vLLM leave in the cache: a snapshot and a reference, and no list of files."""
    entry = home / "hub" / f"models--{repository.replace('/', '--')}"
    (snapshot := entry / "snapshots" / commit).mkdir(parents=True)
    for name in os.listdir(folder) if names is None else names:  # noqa: PTH208
        (snapshot / name).symlink_to(folder / name)
    (entry / "refs").mkdir(exist_ok=True)
    (entry / "refs" / branch).write_text(commit)


def count_hello(env, name):
    counted = tokentell(env, "count", "-m", name, "--request", "responses", text='{"input": "Hello"}')
    return counted.stdout.strip() or counted.stderr


HELLO_TOKENS = str(len("<user\nHello>\n<assistant"))


@pytest.mark.parametrize("is_offline", [1, 0], ids=["offline", "no network"])
def test_a_cache_that_another_program_filled_and_then_moved_on(tmp_path, is_offline):
    env = environment(tmp_path, HF_HUB_OFFLINE=is_offline, HF_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    old = model_folder(tmp_path / "old", config={"eos_token": "<|im_end|>"})
    for unread in "generation_config.json", "tokenizer.model":  # the last commit does without these
        (old / unread).touch()
    cache_entry(tmp_path, "acme/own", "a" * 40, old)
    assert count_hello(env, "acme/own") == HELLO_TOKENS
    cache_entry(tmp_path, "acme/own", "b" * 40, old, ["tokenizer_config.json"])
    assert count_hello(env, "acme/own") == HELLO_TOKENS
    cache_entry(tmp_path, "acme/own", "c" * 40, model_folder(tmp_path / "new", "12345" + CHATML, {"a": 1}))
    assert count_hello(env, "acme/own") == str(int(HELLO_TOKENS) + 5)


def test_another_branchs_files_do_not_stand_in(tmp_path):
    cache_entry(tmp_path, "acme/own", "a" * 40, folder := model_folder(tmp_path / "own"), branch="trial")
    cache_entry(tmp_path, "acme/own", "b" * 40, folder, [])
    assert "HF_HUB_OFFLINE is set" in count_hello(environment(tmp_path), "acme/own")


def test_the_pinned_bytes_serve_from_under_any_commit_and_no_others_do(tmp_path, deepseek_dir):
    repository, env = "deepseek-ai/DeepSeek-V4-Flash-0731", environment(tmp_path)
    cache_entry(tmp_path, repository, "a" * 40, model_folder(tmp_path / "other"))
    assert "HF_HUB_OFFLINE is set" in tokentell(env, "count", "-m", DEEPSEEK, text="Hello").stderr
    cache_entry(tmp_path, repository, "b" * 40, deepseek_dir / repository)
    assert tokentell(env, "count", "-m", DEEPSEEK, text="Hello").stdout == "1\n"


def test_part_of_a_repository_is_not_taken_for_all_of_it_while_the_hub_can_be_asked(tmp_path):
    cache_entry(tmp_path, "acme/own", "a" * 40, model_folder(tmp_path / "own", config={"a": 1}))
    (config := tmp_path / "c.toml").write_text('[models.own]\nrepository = "acme/own"')
    for is_offline, state in (0, "missing"), (1, "ready"):
        env = environment(tmp_path, HF_HUB_OFFLINE=is_offline, TOKENTELL_CONFIG=config)
        assert json.loads(tokentell(env, "models", "--json").stdout)[-1]["state"] == state
