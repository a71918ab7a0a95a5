"""`tokentell plugins`, and the checks that plugins' authors run."""

import json
from importlib.metadata import EntryPoint

import pytest

import broken_plugins as broken
from processes import environment, tokentell
from support import COUNTED, DEEPSEEK, HY3, LAGUNA, ROOT, SMOL, byte_tokenizer, model_folder, need
from tokentell import ModelUnavailable, Settings
from tokentell.models.discovery import GROUP
from tokentell.testing import CheckFailed, checks
from tokentell.testing.properties import PROPERTIES
from tokentell.testing.trial import Trial


def failures(monkeypatch, folder, family):
    monkeypatch.setattr(broken, "Chosen", family, raising=False)
    found = {}
    for check in checks(
        "own", Settings(models_dir=folder), [EntryPoint("own", "broken_plugins:Chosen", GROUP)]
    ):
        try:
            check()
        except CheckFailed as error:
            found[check.name] = str(error)
    return found


@pytest.mark.parametrize(
    ("family", "check", "advice"),
    [
        (broken.family(broken.FirstPartOnly), "no text is lost", "Qx-second, Qx-third. Write it, or set"),
        (broken.family(broken.NoTools), "no text is lost", "Write conversation.tools"),
        (broken.family(broken.Sound, broken.Truncating), "no text is lost", "truncation off"),
        (broken.MisplacedQuirks, "no text is lost", "Set `quirks` on the renderer's class"),
        (broken.MisspeltSwitch, "every option", "gives {'thnk'}, which is dropped"),
        (broken.family(broken.WritesPaths), "the three formats agree", "`path`"),
        (broken.family(broken.Shuffles), "argument order changes nothing", "Keep the keys as given"),
        (broken.family(broken.HoistsSystem), "a later system message", "Quirks(later_system=False)"),
        (broken.family(broken.LooksAhead), "the fast path", "take `turn_start` out"),
        (
            broken.family(broken.NeedsDescriptions),
            "hard input",
            "no description or schema it raises AttributeError",
        ),
        (broken.family(broken.RefusesItsOption), "every option", "Mend Model.options or Family.options"),
    ],
    ids=range(11),
)
def test_a_broken_plugin_is_told_what_to_change(monkeypatch, tmp_path, family, check, advice):
    model_folder(tmp_path / "own")
    (message,) = (
        text for name, text in failures(monkeypatch, tmp_path, family).items() if name.startswith(check)
    )
    assert advice in message


def test_a_renderer_that_gives_a_bare_text_does_not_load(monkeypatch, tmp_path):
    with pytest.raises(ModelUnavailable, match="must return a list of Segment"):
        failures(monkeypatch, tmp_path, broken.family(broken.GivesText))


def test_the_plugin_that_they_were_broken_from_passes(monkeypatch, tmp_path):
    model_folder(tmp_path / "own")
    assert failures(monkeypatch, tmp_path, broken.family(broken.Sound)) == {}


@pytest.mark.parametrize("model_id", COUNTED)
def test_the_bundled_families_pass(catalogue, model_id):
    need(catalogue, model_id)
    for check in PROPERTIES.values():
        check(Trial(catalogue, model_id))


@pytest.mark.parametrize(("name", "model_id"), [("laguna", LAGUNA), ("hunyuan", HY3)])
def test_those_whose_tokenizer_may_be_missing_pass_with_a_stand_in(catalogue, tmp_path, name, model_id):
    model = need(catalogue, model_id, "renderer")
    template = model.files(download=False).path("chat_template.jinja")
    folder = model_folder(
        tmp_path / model.model.repository, None, tokenizer=byte_tokenizer(model.renderer.quirks.turn_start)
    )
    (folder / template.name).symlink_to(template)
    assert [check() for check in checks(name, Settings(models_dir=tmp_path))] == [None] * len(PROPERTIES)


def test_the_small_model_passes(real_hub):
    outcome = tokentell(real_hub, "plugins", "check", "generic")
    assert (outcome.returncode, f"ok      {SMOL}: no text is lost" in outcome.stdout) == (0, True)


def test_the_command_lists_and_checks(tmp_path):
    (metadata := tmp_path / "acme_plugins-1.2.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-plugins\nVersion: 1.2")
    (metadata / "entry_points.txt").write_text(f"[{GROUP}]\ngone = nowhere:Family\nlossy = acme:Lossy")
    (tmp_path / "acme.py").write_text("from broken_plugins import *\nLossy = family(NoTools)")
    model_folder(tmp_path / "own")
    env = environment(tmp_path, PYTHONPATH=f"{tmp_path}:{ROOT / 'tests'}", TOKENTELL_MODELS_DIR=tmp_path)
    listed = {item["name"]: item for item in json.loads(tokentell(env, "plugins", "--json").stdout)}
    assert listed["lossy"] == {
        "name": "lossy",
        "package": "acme-plugins",
        "version": "1.2",
        "models": ["own"],
        "problems": [],
    }
    assert (DEEPSEEK in listed["deepseek"]["models"], "nowhere" in listed["gone"]["problems"][0]) == (
        True,
        True,
    )
    lossy, gone, unknown, offline = (
        tokentell(env, "plugins", "check", name) for name in ("lossy", "gone", "x", "glm")
    )
    assert {outcome.returncode for outcome in (lossy, gone, unknown, offline)} == {1}
    assert ("FAILED  own: no text is lost" in lossy.stdout, "1 of 7 checks" in lossy.stderr) == (True, True)
    assert ("No module named 'nowhere'" in gone.stderr, "Found: deepseek" in unknown.stderr) == (True, True)
    assert offline.stdout.count("NOT RUN") == 7
