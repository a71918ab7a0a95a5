"""Speed never changes a count: each way of splitting or hastening the work, against the plain one."""

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from strategies import HOSTILE, requests
from support import (
    COUNTED,
    DEEPSEEK,
    K2,
    K3,
    MIMO,
    RENDERED,
    byte_tokenizer,
    folder_model,
    model_folder,
    need,
    read,
)
from tokentell import Settings
from tokentell.backends import cuts, jinja
from tokentell.models.catalogue import Catalogue
from tokentell.plugin import Segment


@pytest.mark.parametrize("model_id", [model_id for model_id in COUNTED if model_id not in (K2, K3)])
@settings(max_examples=150)
@given(data=st.data())
def test_a_text_cut_at_every_safe_place_has_the_same_ids(catalogue, model_id, data):
    tokenizer = need(catalogue, model_id).tokenizer
    added = sorted(tokenizer.added_tokens, key=lambda token: (" " not in token, token))[:12]
    spaces = st.sampled_from([" ", "  ", " \n", "\t ", "\u3000", "\x1c", "\x85"])
    atoms = HOSTILE | spaces | st.sampled_from(added) | st.characters(codec="utf-8")
    prompt = [Segment("a b" + "".join(data.draw(st.lists(atoms, min_size=5, max_size=30))))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuts, "PIECE_LENGTH", 0)
        assert len(tokenizer.cut(prompt)) > 1
        assert tokenizer.encode(prompt) == tokenizer.runs(prompt)[0].ids


def test_a_tokenizer_with_an_unknown_pattern_is_not_cut(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"\S+ ?|\s"))
    prompt = [Segment("jar " * 20_000)]
    assert folder_model(model_folder(tmp_path, tokenizer=tokenizer)).tokenizer.cut(prompt) == prompt


@pytest.fixture(scope="module")
def sandboxed(models_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja, "_KnownCodeEnvironment", jinja.ImmutableSandboxedEnvironment)
        catalogue = Catalogue(Settings(models_dir=models_dir))
        return {m: need(catalogue, m, "renderer").renderer for m in RENDERED if m not in (DEEPSEEK, K3)}


@given(body=requests(HOSTILE))
def test_a_pinned_template_renders_as_it_does_in_the_sandbox(catalogue, sandboxed, body):
    for model_id, renderer in sandboxed.items():
        model, conversation = catalogue.find(model_id), renderer.adapt(read(body))
        options = model.default_options
        assert model.renderer.render(conversation, options) == renderer.render(conversation, options)


@pytest.mark.parametrize("model_id", [DEEPSEEK, K2, K3, MIMO])
@given(texts=st.lists(HOSTILE, max_size=6))
def test_texts_counted_together_count_as_they_do_apart(catalogue, model_id, texts):
    tokenizer = need(catalogue, model_id).tokenizer
    segments = [Segment(text, tokenizer.special_in_text) for text in texts]
    assert tokenizer.count_each(segments) == [len(tokenizer.encode([segment])) for segment in segments]
