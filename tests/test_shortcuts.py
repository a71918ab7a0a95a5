"""Speed never changes a count: each way of splitting or hastening the work, against the plain one."""

import json
import math
import os
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from jinja2.sandbox import ImmutableSandboxedEnvironment

from strategies import HOSTILE, requests
from support import (
    COUNTED,
    DEEPSEEK,
    HELLO,
    K2,
    K3,
    MIMO,
    RENDERED,
    byte_tokenizer,
    folder_model,
    function,
    model_folder,
    need,
    read,
    say,
)
from tokentell import Counter, InvalidRequest, Settings
from tokentell.backends import cuts, helper_threads, jinja
from tokentell.backends.sandbox import Sandbox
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
        assert tokenizer.token_ids(prompt) == tokenizer.runs(prompt)[0].ids


def test_a_tokenizer_with_an_unknown_pattern_is_not_cut(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"\S+ ?|\s"))
    prompt = [Segment("jar " * 20_000)]
    assert folder_model(model_folder(tmp_path, tokenizer=tokenizer)).tokenizer.cut(prompt) == prompt


@pytest.fixture(scope="module", params=["first", "always", "never"])
def metaspace_tokenizer(request, tmp_path_factory):
    """One in SentencePiece's style, where a text's start is special. One token reaches into another."""
    pieces = ["<unk>", *"▁ja<>sx[]", "ja", "▁ja"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(
            {piece: n for n, piece in enumerate(pieces)}, [("j", "a"), ("▁", "ja")], unk_token="<unk>"
        )
    )
    tokenizer.piece_normalizer = tokenizers.piece_normalizers.Metaspace(prepend=request.param)
    tokenizer.add_special_tokens(["<s>", "<s>x", "[x]", "a[", "j]"])
    tokenizer.add_tokens([tokenizers.AddedToken("(j", normalized=True)])
    return folder_model(model_folder(tmp_path_factory.mktemp("model"), tokenizer=tokenizer)).tokenizer


@given(atoms=st.lists(st.sampled_from(["ja", "(j]", " ", "<s>", "x", "[x]", "<", "a", "\n"]), max_size=20))
def test_any_other_tokenizer_is_cut_before_added_tokens(metaspace_tokenizer, atoms):
    prompt = [Segment("".join(["ja<s>", *atoms]))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuts, "PIECE_LENGTH", 0)
        assert len(metaspace_tokenizer.cut(prompt)) > 1
        assert metaspace_tokenizer.token_ids(prompt) == metaspace_tokenizer.runs(prompt)[0].ids


@pytest.mark.parametrize(
    "source",
    [
        "{{ m.role }}|{{ m.absent }}|{{ m.items is callable }}|{{ m._own }}|{{ m.get('role').strip() }}",
        "{{ m.absent.deeper }}",
        "{{ ([] | select).send(none) }}",
        "{{ m.pop('role') }}",
        "{{ m.__class__.__name__ }}",
        "{{ '{0.__class__}'.format(m).x.y }}",
        "{% set ns = namespace({'a': 1}, self=2) %}{% set ns.a = ns.a + ns.self %}{{ ns }}{{ ns.b }}",
        "{% set ns = namespace(_a=1) %}{{ ns._a }}|{{ ns.__dict__ }}|{{ ns.__init__ }}|{{ ns.__class__ }}",
        "{% set ns = namespace(f='{0.__class__.__name__}'.format) %}{{ ns.f(m) }}",
        "{% for x in 'ab' %}{{ loop.index0 }}{{ loop.previtem }}{{ loop._iterator }}{% endfor %}",
        "{% macro f(a, b=2) %}{{ a }}{{ b }}{{ caller() }}{% endmacro %}{% call f('<') %}c{% endcall %}",
        "{% macro f() %}<{% endmacro %}{% autoescape true %}{{ f() }}{{ '<' }}{% endautoescape %}",
        "{% block b %}{% for x in [1] %}{{ 'a b'.split() }}{{ dict(a=x) }}{% endfor %}{% endblock %}",
    ],
)
def test_the_sandbox_allows_and_refuses_what_jinjas_own_does(source):
    def outcome(environment):
        try:
            return environment.from_string(source).render(m={"role": " user ", "items": 1, "_own": 2})
        except Exception as error:
            return repr(error)

    assert outcome(Sandbox()) == outcome(ImmutableSandboxedEnvironment())


@pytest.fixture(scope="module")
def sandboxed(models_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja, "Sandbox", ImmutableSandboxedEnvironment)
        catalogue = Catalogue(Settings(models_dir=models_dir))
        return {m: need(catalogue, m, "renderer").renderer for m in RENDERED if m not in (DEEPSEEK, K3)}


@given(body=requests(HOSTILE))
def test_a_template_renders_as_it_does_in_jinjas_own_sandbox(catalogue, sandboxed, body):
    for model_id, renderer in sandboxed.items():
        model, conversation = catalogue.find(model_id), renderer.adapt(read(body))
        options = model.default_options
        assert model.renderer.render(conversation, options) == renderer.render(conversation, options)


@pytest.mark.parametrize("model_id", [DEEPSEEK, K2, K3, MIMO])
@given(texts=st.lists(HOSTILE, max_size=6))
def test_texts_counted_together_count_as_they_do_apart(catalogue, model_id, texts):
    tokenizer = need(catalogue, model_id).tokenizer
    segments = [Segment(text, tokenizer.special_in_text) for text in texts]
    assert tokenizer.count_each(segments) == [len(tokenizer.token_ids([segment])) for segment in segments]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no helper threads")
def test_the_helper_threads_are_moved_only_for_the_call(catalogue, monkeypatch):
    monkeypatch.setattr(helper_threads, "_FEW_CORES", range(2, 10_000))
    catalogue.find(DEEPSEEK).tokenizer.count([Segment("jar " * 50_000)])
    helper = next(
        int(n.parent.name) for n in Path("/proc/self/task").glob("*/comm") if "tk-" in n.read_text()
    )
    with helper_threads.helpers_on_other_cores():
        assert len(os.sched_getaffinity(0) - os.sched_getaffinity(helper)) == 1
    assert os.sched_getaffinity(helper) == os.sched_getaffinity(0)


@pytest.fixture(scope="module")
def counter(models_dir):
    return Counter(Settings(models_dir=models_dir))


@pytest.mark.parametrize("value", [1e22, -0.0, 2**70, (1, 2), {1: 2}, {None: True}, "\ud83e", "\ud83e\udd69"])
def test_the_python_api_counts_a_value_as_the_json_module_writes_it(counter, value):
    body = {"model": DEEPSEEK, "messages": HELLO, "tools": [function(parameters={"default": value})]}
    assert counter.count_request(body) == counter.count_request(json.loads(json.dumps(body)))


def test_the_python_api_refuses_what_is_not_json(counter):
    with pytest.raises(InvalidRequest, match="not finite"):
        counter.count_request({"model": DEEPSEEK, "messages": HELLO, "x": [math.nan]})
    with pytest.raises(TypeError, match="bytes"):
        counter.count_request({"model": DEEPSEEK, "messages": [say("user", b"Hello")]})
