"""The files in deploy/, with real gunicorn and real nginx."""

import configparser
import json
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest

from engine import HANG, Engine, delta, running
from fleet import GUNICORN, fleet_of
from nginx import find_nginx, nginx_before
from processes import environment, free_port, serving, wait_for
from support import ADMIN_KEY, COUNTED, DEEPSEEK, HELLO, ROOT, need
from tokentell.accounts.usage import Selection
from tokentell.settings import load_settings

HEADERS = {"x-api-key": "from-the-environment", "Content-Type": "application/json"}


@contextmanager
def proxied(url):
    if not find_nginx():
        pytest.skip("nginx is not installed")
    with nginx_before(url) as proxy:
        options = {"verify": proxy.trust, "trust_env": False, "headers": HEADERS, "timeout": 60}
        with httpx2.Client(base_url=proxy.url, **options) as proxy.http:
            yield proxy


@pytest.fixture(scope="module")
def site(tmp_path_factory, deepseek_dir):
    with (
        running(Engine()) as engine,
        fleet_of(1, tmp_path_factory.mktemp("site"), deepseek_dir, engine, command=GUNICORN) as fleet,
        proxied(fleet.instances[0].url) as proxy,
    ):
        proxy.fleet = fleet
        yield proxy


def test_the_conformance_check_through_nginx(catalogue, models_dir, tmp_path):
    for model_id in COUNTED:
        need(catalogue, model_id)
    offline = [] if list(models_dir.glob("tencent/*/tokenizer.json")) else ["--offline"]
    env = environment(tmp_path, TOKENTELL_MODELS_DIR=models_dir, TOKENTELL_API_KEYS="k")
    with serving(env, tmp_path / "log", GUNICORN) as up, proxied(up.url) as proxy:
        command = [sys.executable, ROOT / "tests/conformance/check.py", "--url", proxy.url, "--key", "k"]
        trust = {"SSL_CERT_FILE": str(proxy.folder / "fullchain.pem")}
        outcome = subprocess.run([*command, *offline], env=env | trust, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_a_stream_is_not_buffered_and_a_hang_up_reaches_the_engine(site):
    site.fleet.engine.script = [delta(content="Seven"), HANG]
    body = json.dumps({"model": DEEPSEEK, "messages": HELLO, "stream": True})
    with site.http.stream("POST", "/v1/messages?key=private", content=body) as response:
        assert any("Seven" in line for line in response.iter_lines())
    assert site.fleet.engine.hung_up.wait(30)
    wait_for(lambda: next(site.fleet.accounts.usage.rows(Selection()))["outcome"] == "hung_up")
    log = wait_for((site.folder / "tokentell.log").read_text)
    assert re.search(f'"POST /v1/messages" 200 .* {response.headers["X-Request-Id"]}', log)


@pytest.mark.parametrize("path", ["/v1/tokenize", "/v1/messages/count_tokens", "/v1/messages?beta=true"])
def test_nginxs_413_is_the_services_own(site, path):
    body = json.dumps({"model": DEEPSEEK, "messages": HELLO}).encode().ljust((32 << 20) + 1)
    own = site.fleet.http.post(site.fleet.instances[0].url + path, content=body, headers=HEADERS)
    for content in body, iter([body]):
        refused = site.http.post(path, content=content)
        assert (refused.status_code, refused.json()) == (413, own.json())
        assert "X-Request-Id" not in refused.headers


def test_a_body_at_the_limit_passes(site):
    body = json.dumps({"model": DEEPSEEK, "text": "Hello, world"}).encode().ljust(32 << 20)
    assert site.http.post("/v1/tokenize", content=body).json()["tokens"] == 3


@pytest.mark.parametrize("path", ["/admin/keys", "//admin/keys", "/%61dmin/usage", "/v1/%2e%2e/admin/keys"])
def test_the_admin_api_is_not_exposed(site, path):
    headers = {"x-api-key": ADMIN_KEY}
    assert (
        site.fleet.http.get(f"{site.fleet.instances[0].url}/admin/keys", headers=headers).status_code == 200
    )
    assert (
        site.http.get(f"{site.url}{path}", headers=headers).json()["error"]["message"]
        == "no endpoint answers here"
    )


def test_nginxs_other_errors_are_json():
    with proxied(f"http://127.0.0.1:{free_port()}") as proxy:
        down, overlong = proxy.http.post("/v1/messages"), proxy.http.get("/" + "a" * 20_000)
    assert (down.status_code, down.headers["Retry-After"], down.json()["type"]) == (503, "5", "error")
    assert (overlong.status_code, overlong.json()["error"]["type"]) == (400, "invalid_request_error")


def test_production_settings_print_no_first_key(tmp_path):
    env = environment(tmp_path, TOKENTELL_CONFIG=ROOT / "deploy/tokentell.toml")
    with serving(env, tmp_path / "log", GUNICORN) as up:
        assert httpx2.get(f"{up.url}/readyz", trust_env=False).json() == {"status": "ready"}
    assert "tt_" not in up.log.read_text()


def test_systemd_and_compose_wait_out_the_grace_period():
    grace = runpy.run_path(str(ROOT / "deploy/gunicorn.conf.py"))["graceful_timeout"]
    unit = configparser.ConfigParser(strict=False)
    unit.read(ROOT / "deploy/tokentell.service")
    assert int(unit["Service"]["TimeoutStopSec"]) == grace + 10
    assert f"stop_grace_period: {grace + 10}s" in (ROOT / "deploy/compose.yaml").read_text()
    assert f". {unit['Service']['EnvironmentFile']};" in (ROOT / "deploy/tokentell").read_text()


def test_the_example_settings_are_right_once_uncommented(tmp_path):
    example = (ROOT / "deploy/tokentell.toml").read_text().partition("\n\n")[2]
    (tmp_path / "c.toml").write_text(re.sub("(?m)^# ", "", example))
    assert len(load_settings({"TOKENTELL_CONFIG": str(tmp_path / "c.toml")}).models) == 3


def test_the_demo_names_a_missing_engine_before_it_installs_anything(tmp_path):
    command = [shutil.which("make"), "--file", ROOT / "Makefile", "demo"]
    outcome = subprocess.run(
        command, cwd=tmp_path, env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert "needs llama.cpp's llama-server" in outcome.stderr
    assert (outcome.returncode, outcome.stdout, list(tmp_path.iterdir())) == (2, "", [])
