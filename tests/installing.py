"""make test-install: the packages, installed and used outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import httpx2
import pytest

from manual import examples, run
from processes import free_port, serving
from support import HELLO, ROOT, SMOL

PANTRY = 7  # user : _Hello <|endoftext|> ass istant :


def command(*words, **options):
    outcome = subprocess.run(words, capture_output=True, text=True, **options)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, with its sdist and the wheel made from that."""
    folder = tmp_path_factory.mktemp("built") / "source"
    shutil.copytree(
        ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    )
    git = "git", "-C", folder, "-c", "user.name=tests", "-c", "user.email=tests@example.invalid"
    for step in ["init"], ["add", "."], ["commit", "--message", "All"]:
        command(*git, *step)
    command(sys.executable, "-m", "build", folder)
    return folder


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    command(sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("venv"))
    return folder / "bin"


def test_the_sdist_has_what_an_operator_needs(source):
    with tarfile.open(next(source.glob("dist/*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names > {
        "wsgi.py",
        "Makefile",
        "deploy/nginx.conf",
        "deploy/tokentell",
        "plugins/example/pyproject.toml",
    }


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_serves_counts_the_page_a_generation_and_a_plugin(
    source, venv, real_hub, engine, tmp_path, origin
):
    package = next(source.glob("dist/*.whl")) if origin == "wheel" else f"git+file://{source}"
    command(venv / "pip", "uninstall", "--yes", "tokentell", "tokentell-pantry")
    command(
        venv / "pip", "install", "--constraint", ROOT / "constraints.txt", package, source / "plugins/example"
    )
    (config := tmp_path / "c.toml").write_text(
        f'[models."{SMOL}"]\nengine_url = "{engine.url}"\ninput_price = 1\noutput_price = 1'
    )
    env = real_hub | {"TOKENTELL_CONFIG": str(config), "TOKENTELL_API_KEYS": "k"}
    with (
        serving(
            env, tmp_path / "log", [venv / "tokentell", "serve", "--bind", "127.0.0.1:0"], tmp_path
        ) as up,
        httpx2.Client(base_url=up.url, headers={"x-api-key": "k"}, timeout=120, trust_env=False) as http,
    ):
        reply = http.post("/v1/chat/completions", json={"model": SMOL, "messages": HELLO}).json()
        assert (reply["choices"][0]["message"]["content"], reply["usage"]["prompt_tokens"]) == ("Seven.", 31)
        assets = re.findall(r'"(static/.*?)"', http.get("/").text)
        assert [http.get(path).status_code for path in (*assets, "/openapi.json")] == [200] * 4
        for model_id, tokens in (SMOL, 31), ("Pantry-1", PANTRY):
            body = {"model": model_id, "messages": HELLO}
            assert http.post("/v1/tokenize", json=body).json()["tokens"] == tokens
            for path, field in (
                ("/v1/messages/count_tokens", "messages"),
                ("/v1/responses/input_tokens", "input"),
            ):
                body = {"model": model_id, field: HELLO}
                assert http.post(path, json=body).json()["input_tokens"] == tokens


def test_the_tutorial_from_an_empty_folder(source, venv, real_hub, tmp_path):
    command(venv / "pip", "uninstall", "--yes", "tokentell-pantry")
    command(
        venv / "pip",
        "install",
        "--constraint",
        ROOT / "constraints.txt",
        *source.glob("dist/*.whl"),
        "pytest",
    )
    (folder := tmp_path / "empty").mkdir()
    env, names = (
        real_hub | {"PATH": f"{venv}:{os.environ['PATH']}"},
        ["tokentell_pantry.py", "pyproject.toml", "test_pantry.py"],
    )
    for example in examples(ROOT / "docs/plugins.md"):
        if example.language == "sh":
            run(example, folder, env, {":8800": f":{free_port()}"})
        else:
            (folder / names.pop(0)).write_text(example.text)
    assert "7 passed" in command(venv / "pytest", cwd=folder, env=env | {"PYTEST_ADDOPTS": ""})
