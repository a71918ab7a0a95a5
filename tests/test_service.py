"""Real gunicorn, and the real SDKs."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest

from conformance.check import Service, as_messages, as_responses
from processes import BIN, environment, serving, tokentell
from support import CASES, DEEPSEEK, GLM, HELLO, ROOT, SMOL, model_folder
from tokentell.accounts.identity import RECHECK_SECONDS

AGENT = CASES["conversations"][-1]


@pytest.fixture(scope="module")
def service(tmp_path_factory, deepseek_dir):
    home = tmp_path_factory.mktemp("service")
    with serving(
        environment(home, TOKENTELL_MODELS_DIR=deepseek_dir, TOKENTELL_API_KEYS="k"), home / "log"
    ) as up:
        yield up


def test_the_anthropic_sdk(service):
    with anthropic.Anthropic(base_url=service.url, api_key="k", max_retries=0) as client:
        counted = client.messages.count_tokens(model=DEEPSEEK, **as_messages(AGENT["request"]))
        assert counted.input_tokens == AGENT["tokens"][DEEPSEEK]
        assert len(list(client.models.list())) == 13
        assert client.models.retrieve(GLM.lower()).display_name == GLM
        with pytest.raises(anthropic.BadRequestError, match="unknown model: claude"):
            client.beta.messages.count_tokens(model="claude", messages=HELLO)
        with pytest.raises(anthropic.InternalServerError, match="temporarily unavailable"):
            client.messages.count_tokens(model=GLM, messages=HELLO)


def test_the_openai_sdk(service):
    with openai.OpenAI(base_url=f"{service.url}/v1", api_key="k", max_retries=0) as client:
        counted = client.responses.input_tokens.count(model=DEEPSEEK, **as_responses(AGENT["request"]))
        assert counted.input_tokens == AGENT["tokens"][DEEPSEEK]
        assert len(list(client.models.list())) == 13
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        with pytest.raises(openai.APIStatusError, match="32 MiB"):
            client.responses.input_tokens.count(model=DEEPSEEK, input="x" * (32 << 20))


def test_a_burst_of_counts(service):
    def count(_):
        return Service(service.url, "k").count("/v1/tokenize", DEEPSEEK, AGENT["request"])

    with ThreadPoolExecutor(50) as pool:
        assert set(pool.map(count, range(150))) == {AGENT["tokens"][DEEPSEEK]}


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413)])
def test_the_limit_of_a_chunked_body(service, extra, status):
    body = json.dumps({"model": DEEPSEEK, "text": "a"}).encode().ljust((32 << 20) + extra)
    assert Service(service.url, "k").send("/v1/tokenize", iter([body]))[0] == status


def test_broken_chunks_are_the_callers_fault(service):
    headers = {"x-api-key": "k", "Content-Type": "application/json", "Transfer-Encoding": "chunked"}
    assert Service(service.url, "k").send("/v1/tokenize", b"zz\r\nabc", headers)[0] == 400


def test_a_revoked_key_stops_in_every_worker(service):
    def statuses():
        with ThreadPoolExecutor(8) as pool:
            return set(pool.map(lambda _: Service(service.url, key).send("/v1/models")[0], range(32)))

    key = tokentell(service.env, "keys", "create").stdout.strip()
    assert statuses() == {200}
    tokentell(service.env, "keys", "revoke", key)
    assert RECHECK_SECONDS < 5
    time.sleep(RECHECK_SECONDS)
    assert statuses() == {401}


def test_the_first_run_prints_a_key_and_a_curl_line_once(tmp_path):
    model_folder(tmp_path / "HuggingFaceTB" / SMOL, config={"chat_template": "{{ messages[0].content }}"})
    env = environment(tmp_path, TOKENTELL_MODELS_DIR=tmp_path)
    with serving(env, tmp_path / "first") as up:
        line = re.search("curl .*", up.log.read_text())[0]
        reply = subprocess.run(line, shell=True, capture_output=True, timeout=60).stdout
        assert json.loads(reply) == {"model": SMOL, "tokens": len("Hello, world")}
    with serving(env, tmp_path / "second") as up:
        assert "tt_" not in up.log.read_text()


def test_bare_gunicorn_has_the_same_settings(tmp_path):
    env, gunicorn = environment(tmp_path, TOKENTELL_API_KEYS="k"), BIN / "gunicorn"
    printed = subprocess.run([gunicorn, "--print-config", "wsgi:app"], env=env, cwd=ROOT, capture_output=True)
    assert re.search(rb"preload_app += True", printed.stdout)
    with serving(env, tmp_path / "log", [gunicorn, "wsgi:app", "--bind", "127.0.0.1:0"]) as up:
        assert "Using worker: tokentell.web.worker.Worker" in up.log.read_text()
        assert httpx2.head(f"{up.url}/api/hello", trust_env=False).status_code == 200
    assert not (tmp_path / "data").exists()


def test_a_worker_that_is_still_booting_hears_sigterm(tmp_path):
    (config := tmp_path / "slow_boot.py").write_text(
        (ROOT / "deploy/gunicorn.conf.py").read_text()
        + "import time\n"
        + "workers, graceful_timeout, post_fork = 1, 10, lambda server, worker: time.sleep(1)\n"
    )
    command = [BIN / "gunicorn", "--config", config, "--bind", "127.0.0.1:0"]
    with serving(environment(tmp_path, TOKENTELL_API_KEYS="k"), tmp_path / "log", command) as up:
        pass
    assert "Worker exiting" in up.log.read_text()  # one that has to be killed logs nothing


def test_a_wrong_setting_stops_the_start(tmp_path):
    outcome = tokentell(environment(tmp_path, TOKENTELL_MODELS_DIR=tmp_path / "nowhere"), "serve")
    assert outcome.returncode == 1
    assert outcome.stderr == f"Error: TOKENTELL_MODELS_DIR: {tmp_path / 'nowhere'} is not a folder\n"
