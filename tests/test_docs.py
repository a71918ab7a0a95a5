"""The docs say what is so."""

import json
import re

import httpx2
import pytest

import tokentell.plugin
from engine import Engine, running
from manual import PAGES, examples, run
from processes import BIN, serving
from support import ADMIN_KEY, DEEPSEEK, GLM, ROOT, SMOL
from tokentell import limits
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings

# These need root or an engine, or are run by tests/installing.py and tests/on_clients.py.
OTHER_PAGES = ("deployment.md", "plugins.md", "replicas.md")
OTHER_EXAMPLES = re.compile(r"(?m)^(make|vllm) | (claude|codex|opencode)$|pydantic_ai|models pull")


def test_the_examples_work(real_hub, deepseek_dir, tmp_path):
    with running(Engine()) as engine:
        (config := tmp_path / "c.toml").write_text(  # DeepSeek's files stand in for GLM's
            f'[models."{DEEPSEEK}"]\nengine_url = "{engine.url}"\ninput_price = 1\noutput_price = 1\n'
            + "".join(
                f'[models."{m.id}"]\nenabled = false\n'
                for m in Catalogue(load_settings({}))
                if m.id not in (DEEPSEEK, SMOL)
            )
        )
        env = real_hub | {"TOKENTELL_CONFIG": str(config), "TOKENTELL_MODELS_DIR": str(deepseek_dir)}
        env |= {
            "TOKENTELL_API_KEYS": "k",
            "KEY": "k",
            "TOKENTELL_ADMIN_KEY": ADMIN_KEY,
            "PATH": f"{BIN}:{env['PATH']}",
        }
        (tmp_path / "README.md").write_text("Hello")
        with serving(env, tmp_path / "log") as up:
            replacements = {"http://127.0.0.1:8000": up.url, "tt_...": "k", ".venv/bin/": "", GLM: DEEPSEEK}
            found = [e for page in PAGES if page.name not in OTHER_PAGES for e in examples(page)]
            runnable = [
                e for e in found if e.language in ("sh", "python") and not OTHER_EXAMPLES.search(e.text)
            ]
            for example in runnable:
                run(example, tmp_path, env, replacements)
            asked, answered = (
                json.loads(e.text) for e in examples(ROOT / "docs/api.md") if e.language == "json"
            )
            batch = httpx2.post(
                f"{up.url}/v1/tokenize/batch", json=asked, headers={"x-api-key": "k"}, trust_env=False
            )
    assert (len(runnable) > 12, batch.json()) == (True, answered)


def test_the_example_settings_are_accepted(tmp_path):
    found = [
        e.text for page in PAGES for e in examples(page) if e.language == "toml" and "[models." in e.text
    ]
    for text in found:
        (tmp_path / "c.toml").write_text(text.replace("/srv/finetune", "."))
        assert list(Catalogue(load_settings({"TOKENTELL_CONFIG": str(tmp_path / "c.toml")})))
    assert len(found) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert target.exists()
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings], (
            path
        )


def test_the_tutorial_shows_the_example_plugin():
    shown = [example.text for example in examples(ROOT / "docs/plugins.md")]
    assert shown[:2] == [
        (ROOT / "plugins/example" / n).read_text() for n in ("tokentell_pantry.py", "pyproject.toml")
    ]


def test_the_reference_has_every_name():
    reference = (ROOT / "docs/plugin-reference.md").read_text()
    assert [name for name in tokentell.plugin.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_the_stated_limits_are_the_real_ones():
    stated = (ROOT / "docs/api.md").read_text().partition("## Limits")[2]
    for name in "VALUES", "MESSAGES", "TOOLS", "IMAGES", "CALLS_IN_A_TURN", "ARGUMENTS", "NAME", "PROMPT":
        assert f" {getattr(limits, name).most:,} " in stated


def test_the_stated_clients_are_the_tested_ones():
    stated = (ROOT / "docs/recipes.md").read_text().partition("### Tested versions")[2]
    tested = json.loads((ROOT / "tests/clients/package.json").read_bytes())["dependencies"]
    assert [name for name, version in tested.items() if version not in stated] == ["zod"]
