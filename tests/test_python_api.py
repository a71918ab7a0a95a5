"""tokentell.Counter"""

import doctest
import subprocess
import sys

import pytest
import tokenizers
from hypothesis import given

from added import DEEPSEEK_VOCABULARY, gpt_oss_folder, mistral_folder
from conformance.check import as_messages, as_responses
from strategies import HOSTILE
from support import DEEPSEEK, HELLO, K2, K3, REQUESTS, need, say
from test_deepseek import recipe_prompt
from tokentell import CannotFit, Counter, InvalidRequest, ModelSettings, Settings
from tokentell import counter as module


@pytest.fixture(scope="module")
def counter(models_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("api")
    folders = {"oss": gpt_oss_folder(root / "oss"), "pieces": mistral_folder(root / "m", "sentencepiece v7")}
    return Counter(
        Settings(models_dir=models_dir, models={n: ModelSettings(folder=f) for n, f in folders.items()})
    )


def test_the_docstrings_examples(real_hub, tmp_path):
    texts = [own.docstring for own in doctest.DocTestFinder().find(module)]
    (file := tmp_path / "examples.txt").write_text("\n\n".join([">>> from tokentell import Counter", *texts]))
    outcome = subprocess.run(
        [sys.executable, "-m", "doctest", file], env=real_hub, capture_output=True, text=True
    )
    assert outcome.returncode == 0, outcome.stdout
    assert file.read_text().count(">>>") > 12


def test_ids_and_prompts_are_the_librarys_and_the_makers(counter):
    library = tokenizers.Tokenizer.from_file(str(DEEPSEEK_VOCABULARY)).compile()
    chat = REQUESTS["call"]
    prompt = recipe_prompt(chat)
    ids = list(library.encode(prompt, add_special_tokens=False).ids)
    for name, spell in {"chat": dict, "messages": as_messages, "responses": as_responses}.items():
        body = {"model": DEEPSEEK, **spell(chat)}
        assert counter.render(body, name) == counter.render(body, "auto") == prompt
        assert counter.encode_request(body, name) == counter.encode(DEEPSEEK, prompt) == ids
        assert counter.inspect(body, name)["tokens"] == counter.count_request(body, "auto") == len(ids)
    assert counter.decode(DEEPSEEK, ids) == prompt


@pytest.mark.parametrize("model_id", [DEEPSEEK, K2, K3, "oss", "pieces"])
@given(text=HOSTILE)
def test_decode_undoes_encode(counter, catalogue, model_id, text):
    if model_id in (K2, K3):
        need(catalogue, model_id)
    ids = counter.encode(model_id, text)
    assert (counter.decode(model_id, ids), len(ids)) == (text, counter.count_text(model_id, text))


@pytest.mark.parametrize("model_id", [DEEPSEEK, "oss", "pieces"])
@pytest.mark.parametrize("token", [-1, 10**7, 2**70])
def test_an_id_that_is_no_tokens_is_refused(counter, model_id, token):
    with pytest.raises(InvalidRequest, match=f"{token} is not the id"):
        counter.decode(model_id, [1000, token])


@pytest.mark.parametrize("model_id", [DEEPSEEK, "oss"])
def test_half_a_character_is_replaced(counter, model_id):
    assert counter.decode(model_id, counter.encode(model_id, "a🫙")[:-1]) == "a\ufffd"


def test_fit_leaves_the_callers_request_as_it_is(counter):
    body = {"model": DEEPSEEK, "messages": [say("user", " jar" * 500), say("assistant", "Yes."), *HELLO]}
    fitted = counter.fit(body, 100)
    assert (fitted.request["messages"], fitted.tokens, len(body["messages"])) == (HELLO, 84, 3)
    with pytest.raises(CannotFit) as raised:
        counter.fit(body, 83)
    assert raised.value.tokens == 84
