"""Plugins, settings and loading."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import EntryPoint, entry_points

import pytest

from support import DEEPSEEK, GLM, HELLO, K3, SMOL, model_folder, prompt_text
from tokentell import Counter, ModelUnavailable, Settings, SettingsError, UnknownModel
from tokentell.models import lazy
from tokentell.models.catalogue import Catalogue
from tokentell.models.discovery import GROUP, discover
from tokentell.prompts.text import count_text
from tokentell.settings import load_settings

PLUGINS = {
    "a_good": f"class F(Family): models = [Model('Mine', 'me/mine'), Model({GLM.lower()!r}, 'me/other')]",
    "bad_import": "import not_installed",
    "bad_exit": "raise SystemExit(1)",
    "bad_class": "class F: pass",
    "bad_models": "class F(Family): models = ['Mine']",
}


@pytest.fixture
def configured(tmp_path):
    def configured(text, **environ):
        (tmp_path / "tokentell.toml").write_text(text)
        return load_settings({"TOKENTELL_CONFIG": str(tmp_path / "tokentell.toml"), **environ})

    return configured


def test_third_parties_plugins_add_models_and_break_nothing(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "modules", dict(sys.modules))
    for name, source in PLUGINS.items():
        (tmp_path / f"{name}.py").write_text(f"from tokentell.plugin import Family, Model\n{source}")
    model_folder(tmp_path / "me/mine")
    plugins = [*(EntryPoint(name, f"{name}:F", GROUP) for name in PLUGINS), *entry_points(group=GROUP)]
    catalogue = Catalogue(Settings(models_dir=tmp_path), discover(plugins))
    assert len(list(catalogue)) == 14
    assert count_text(catalogue.find("mine"), "jar") == 3
    assert catalogue.find(GLM).model.repository == "zai-org/GLM-5.2"
    assert [name in problem for name, problem in zip(sorted(PLUGINS), catalogue.problems, strict=True)] == [
        True
    ] * 5


def test_an_operator_adds_renames_and_switches_off_models(configured, tmp_path):
    model_folder(tmp_path / "own")
    settings = configured(f"""
        [models.Own]
        folder = "own"
        aliases = ["claude-haiku"]
        [models."{SMOL.upper()}"]
        enabled = false
        [models.Quiet]
        like = "{K3}"
        options = {{ thinking = false }}
    """)
    counter = Counter(settings)
    assert counter.count_text("Claude-Haiku", "jar") == 3
    assert counter.count_request({"model": "own", "messages": HELLO}) == len("<user\nHello>\n<assistant")
    assert prompt_text(Catalogue(settings).find("quiet"), {"messages": HELLO}).endswith("response<|sep|>")
    assert len(counter.models) == 14
    with pytest.raises(UnknownModel):
        counter.count_text(SMOL, "jar")


def test_another_repository_does_not_inherit_the_pinned_revision(configured):
    model = Catalogue(configured(f'[models."{GLM}"]\nrepository = "me/quantised"')).find(GLM).model
    assert (model.repository, model.revision) == ("me/quantised", "main")


def test_the_environment_wins_over_the_file(configured, tmp_path):
    assert configured('\ufeffdata_dir = "a"\r\n').data_dir == tmp_path / "a"
    settings = configured(
        'data_dir = "a"', TOKENTELL_DATA_DIR=str(tmp_path / "b"), TOKENTELL_API_KEYS=" x, y,"
    )
    assert (settings.data_dir, settings.api_keys) == (tmp_path / "b", ("x", "y"))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("model_dir = '.'", "model_dir: No such setting"),
        ("models_dir = 'nowhere'", "models_dir: .*nowhere is not a folder"),
        ("models_dir = ", "cannot read .* as TOML"),
        ("models = 7", "models: Not a valid mapping"),
        ("[models]\nx = 7", r'models\."x": Not a table'),
        (f"[models.{GLM}]\nenabled = false", "needs quotes"),
        ('[models."GLM-5.2"]\nenabled = false', f"no such model. Did you mean {GLM}"),
        (f'[models."{GLM}"]\naliases = "glm"', "aliases: Not a valid list"),
        (f'[models."{GLM}"]\naliases = [7]', "aliases: Not a valid string"),
        (f'[models."{GLM}"]\naliases = ["{K3}"]', f"already names {K3}"),
        (f'[models."{GLM}"]\ncontext_window = 1.5', "context_window: Not a valid integer"),
        (f'[models."{GLM}"]\nrepository = "../x"', "repository: Not a hub repository"),
        (f'[models."{GLM}"]\noptions.thinking = false', "options.thinking: no such option.*enable_thinking"),
        (f'[models."{GLM}"]\noptions.enable_thinking = "false"', "must be one of true, false"),
        (f'[models."{GLM}"]\n[models."{GLM.lower()}"]', "given twice"),
        (f'[models."{GLM}"]\nengine_url = "http://a/v1"', "input_price: .*write 0 for free"),
        (f'[models."{GLM}"]\nengine_url = "http://a:8000"', "engine_url: .*ends in /v1"),
        (f'[models."{GLM}"]\ninput_price = 0.0001', "input_price: .*three decimals"),
        (f'[models."{GLM}"]\nengine_key = "a"', "engine_url: Missing"),
        ('[models.x]\nlike = "y"', "like: no such model"),
    ],
)
def test_a_wrong_setting_is_named(configured, text, named):
    with pytest.raises(SettingsError, match=named):
        Catalogue(configured(text))


def test_a_misspelt_variable_is_named_and_a_strangers_is_not():
    with pytest.raises(SettingsError, match=r"TOKENTELL_MODEL_DIR: .*Did you mean TOKENTELL_MODELS_DIR"):
        load_settings({"TOKENTELL_MODEL_DIR": "."})
    assert (
        load_settings({"TOKENTELL_PORT": "tcp://10.0.0.1:80", "TOKENTELL_API_KEY": "a client's"}).api_keys
        == ()
    )


def test_a_damaged_file_is_tried_again_once_it_is_mended(tmp_path, monkeypatch, caplog):
    folder = tmp_path / "deepseek-ai/DeepSeek-V4-Flash-0731"
    (model_folder(folder) / "tokenizer.json").write_text("{ cut")
    catalogue = Catalogue(Settings(models_dir=tmp_path))
    catalogue.preload()
    assert f"{DEEPSEEK} is unavailable" in caplog.text
    monkeypatch.setattr(lazy, "RETRY_SECONDS", 0)
    with pytest.raises(ModelUnavailable):
        count_text(catalogue.find(DEEPSEEK), "jar")
    model_folder(folder)
    assert count_text(catalogue.find(DEEPSEEK), "jar") == 3


def test_identical_files_are_loaded_once(catalogue):
    assert catalogue.find(DEEPSEEK).tokenizer is catalogue.find("DeepSeek-V4-Pro-0813-3BIT-REAP").tokenizer


def test_nobody_waits_for_a_retry(monkeypatch):
    monkeypatch.setattr(lazy, "RETRY_SECONDS", 0)
    retrying, finish, attempts = threading.Event(), threading.Event(), []

    def load():
        attempts.append(1)
        if len(attempts) == 1:
            raise ModelUnavailable("no network")
        retrying.set()
        return finish.wait(30)

    value = lazy.Lazy(load)
    with pytest.raises(ModelUnavailable):
        value.get()
    with ThreadPoolExecutor() as pool:
        retry = pool.submit(value.get)
        retrying.wait(30)
        with pytest.raises(ModelUnavailable, match="no network"):
            value.get()
        finish.set()
    assert (retry.result(), len(attempts)) == (True, 2)


def test_only_so_many_threads_wait_for_downloads(monkeypatch):
    monkeypatch.setattr(lazy, "_waiting_room", threading.BoundedSemaphore(1))
    loading, finish = threading.Event(), threading.Event()
    ready, slow = lazy.Lazy(lambda: "ready"), lazy.Lazy(lambda: loading.set() or finish.wait(30))
    ready.get()
    with ThreadPoolExecutor() as pool:
        pool.submit(slow.get)
        loading.wait(30)
        with pytest.raises(ModelUnavailable, match="too many requests"):
            slow.get()
        assert ready.get() == "ready"
        finish.set()
