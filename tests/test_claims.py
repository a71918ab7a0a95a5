"""Families that claim an added model from its files: gpt-oss, Mistral, and a third party's."""

import json
import subprocess
import sys
from importlib.metadata import EntryPoint, entry_points

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from openai_harmony import load_harmony_encoding

from added import catalogue_of, conversations, gpt_oss_folder, mistral_folder, service_of
from support import (
    HELLO,
    byte_tokenizer,
    call,
    calling,
    count,
    folder_model,
    function,
    model_folder,
    prompt_text,
    read,
    result,
    say,
)
from tokentell import Counter, ModelSettings, Settings, Uncountable
from tokentell.backends import cuts
from tokentell.models.catalogue import Catalogue
from tokentell.models.discovery import GROUP, discover
from tokentell.plugin import Family, Renderer, Segment, Tokenizer
from tokentell.prompts.text import count_text
from tokentell.testing import checks

TEMPLATED = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant"
TEXTS = st.text() | st.text("aA1 \n\r/'s!é中\u0301")
KINDS = {"tekken": "tekken v3", "pieces": "sentencepiece v7", "late": "tekken v15"}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("claimed")
    mistrals = {name: mistral_folder(root / name, kind) for name, kind in KINDS.items()}
    return {"oss": gpt_oss_folder(root / "oss"), **mistrals}


@pytest.fixture(scope="module")
def claimed(folders):
    return catalogue_of(**folders)


@pytest.fixture
def service(claimed, engine, settings, accounts, monkeypatch):
    return service_of(claimed, engine, settings, accounts, monkeypatch)


@pytest.fixture(scope="module")
def mistrals(folders):
    return {name: MistralTokenizer.from_file(next(folders[name].iterdir())) for name in KINDS}


@pytest.mark.parametrize("name", KINDS)
def test_mistral_equals_its_makers_encoder(service, mistrals, templates_dir, name):
    for chat in conversations(templates_dir).values():
        assert service.post("chat", chat, model=name).status_code == 200
        sent = service.engine.last
        assert "chat_template_kwargs" not in sent
        request = ChatCompletionRequest.from_openai(sent["messages"], sent.get("tools"))
        ids = service.inspect(chat, model=name, include=["ids"]).json["ids"]
        assert ids == mistrals[name].encode_chat_completion(request).tokens


@given(text=TEXTS)
def test_mistrals_texts_equal_the_librarys(claimed, mistrals, text):
    theirs = {
        name: own.instruct_tokenizer.tokenizer.encode(text, False, False) for name, own in mistrals.items()
    }
    assert {name: claimed.find(name).tokenizer.token_ids([Segment(text, False)]) for name in KINDS} == theirs


@given(text=TEXTS)
def test_a_text_cut_at_every_safe_place_has_the_same_ids(claimed, text):
    prompt = [Segment(f"a b{text} <|end|> [INST] {text}", special) for special in (True, False)]
    for tokenizer in claimed.find("oss").tokenizer, claimed.find("tekken").tokenizer:
        whole, pieces = tokenizer.token_ids(prompt), len(tokenizer.cut(prompt))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cuts, "PIECE_LENGTH", 0)
            assert len(tokenizer.cut(prompt)) > pieces
            assert tokenizer.token_ids(prompt) == whole


@pytest.fixture(scope="module")
def harmony():
    return load_harmony_encoding("HarmonyGptOss")


@given(text=TEXTS)
def test_gpt_oss_texts_equal_the_librarys(claimed, harmony, text):
    text = f"<|start|>{text}<|reserved_200100|>"
    assert claimed.find("oss").tokenizer.encode(text) == harmony.encode(text, allowed_special="all")


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("oss", None, "medium"),
        ("oss", "none", "low"),
        ("oss", "max", "high"),
        ("late", "low", "high"),
        ("tekken", "low", None),
    ],
)
def test_the_effort_is_one_that_the_model_has(service, name, effort, sent):
    service.post(model=name, reasoning_effort=effort)
    assert service.engine.last.get("reasoning_effort") == sent


@pytest.mark.parametrize("name", ["tekken", "pieces"])
def test_half_an_emoji_in_a_json_result(service, name):
    chat = {"messages": [*HELLO, calling(call("a")), result("a", '{"a": "\\ud83d"}')]}
    assert service.post("chat", chat, model=name).status_code == 200
    sent = service.engine.last["messages"][-1]["content"]
    assert sent == ('{"a": "\ufffd"}' if name == "tekken" else chat["messages"][-1]["content"])


def test_tools_that_would_hold_harmony_up_are_refused(claimed):
    for description in "a" * 100_000, " " * 100_000, "\u00a0 " * 50_000, "\n " * 50_000, "a " * 600_000:
        with pytest.raises(Uncountable, match="tools: in the Harmony format"):
            prompt_text(
                claimed.find("oss"), {"messages": HELLO, "tools": [function(description=description)]}
            )


@pytest.mark.parametrize("plugin", ["gpt-oss", "mistral"])
def test_the_plugin_checks_hold_of_claimed_models(folders, plugin):
    models = {name: ModelSettings(folder=folders[name]) for name in ("oss", "pieces")}
    found = checks(plugin, Settings(models=models))
    assert {check.model_id for check in found} == {"oss" if plugin == "gpt-oss" else "pieces"}
    for check in found:
        check()


def test_another_engine_uses_the_template(service, folders):
    service.engine.owned_by = "llamacpp"
    assert 'set engine_type = "llama.cpp"' in service.post(model="oss").json["error"]["message"]
    assert (
        prompt_text(folder_model(folders["oss"], engine_type="llama.cpp"), {"messages": HELLO}) == TEMPLATED
    )


def test_a_mistral_in_transformers_format_uses_the_template(tmp_path):
    folder = model_folder(mistral_folder(tmp_path, "sentencepiece v3"))
    (folder / "model.safetensors").touch()
    assert prompt_text(folder_model(folder), {"messages": HELLO}) == TEMPLATED
    (folder / "consolidated.safetensors").touch()
    assert prompt_text(folder_model(folder), {"messages": HELLO}) == "<s>[INST]Hello[/INST]"


def test_gpt_oss_is_known_without_its_config(tmp_path):
    folder = model_folder(tmp_path, tokenizer=byte_tokenizer("<|constrain|>"))
    assert prompt_text(folder_model(folder), {"messages": HELLO}).startswith("<|start|>system<|message|>")


@pytest.mark.parametrize(("library", "extra"), [("openai_harmony", "gpt-oss"), ("mistral_common", "mistral")])
def test_without_the_extra_text_counts_and_the_error_names_it(tmp_path, library, extra):
    folder = (
        gpt_oss_folder(tmp_path)
        if extra == "gpt-oss"
        else model_folder(mistral_folder(tmp_path, KINDS["pieces"]))
    )
    script = f"import sys; sys.modules['{library}'] = None; from tokentell.cli import main; main()"

    def run(*more):
        command = [sys.executable, "-c", script, "count", "-m", folder, *more]
        return subprocess.run(command, input='{"input": ""}', capture_output=True, text=True)

    assert run().stdout == "13\n"
    assert f"pip install 'tokentell[{extra}]'" in run("--request", "responses").stderr


def test_a_template_that_vllm_passes_over_is_refused(tmp_path, engine, settings, accounts, monkeypatch):
    (model_folder(tmp_path) / "config.json").write_text(
        json.dumps({"architectures": ["DeepseekV32ForCausalLM"]})
    )
    service = service_of(catalogue_of(own=tmp_path), engine, settings, accounts, monkeypatch)
    assert service.tokens({"text": "jar"}, "own") == 3
    for path in "/v1/tokenize", "/v1/tokenize", "/v1/chat/completions":
        reply = service.post(model="own", path=path)
        assert reply.status_code == 400
        assert "does not use the chat template of a DeepseekV32ForCausalLM" in reply.json["error"]["message"]
    with pytest.raises(Uncountable):
        Counter(Settings()).count_request({"model": str(tmp_path), "messages": HELLO})


class Words(Tokenizer):
    def encode(self, text):
        return [len(word) for word in text.split()]


class Signed(Renderer):
    def __init__(self, model_id):
        self.model_id = model_id

    def render(self, conversation, options):
        return [Segment(" ".join([self.model_id, *(message.text for message in conversation.messages)]))]


class ThirdParty(Family):
    def claims(self, files):
        return files.config.get("model_type") == "gpt_oss"

    def tokenizer(self, files):
        return Words()

    def renderer(self, files):
        return Signed(files.model.id)


def test_a_third_partys_family_needs_little_and_goes_first(folders):
    entries = [*entry_points(group=GROUP), EntryPoint("third", f"{__name__}:ThirdParty", GROUP)]
    model = Catalogue(Settings(models={"own": ModelSettings(folder=folders["oss"])}), discover(entries)).find(
        "own"
    )
    chat = {"messages": [say("user", "Seven jars")]}
    assert prompt_text(model, chat) == "own Seven jars"
    assert count(model, read(chat)) == 3
    assert count_text(model, "a b") == 2
