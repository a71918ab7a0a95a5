"""Speed never changes a count: every remembered or split path against the plain one."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.check import as_messages
from gateway import SPELLINGS
from strategies import NOISE, requests
from support import (
    COUNTED,
    DEEPSEEK,
    HELLO,
    HY3,
    K2,
    K3,
    LAGUNA,
    MIMO,
    RENDERED,
    byte_tokenizer,
    call,
    calling,
    folder_model,
    function,
    image_bytes,
    image_part,
    model_folder,
    need,
    read,
    result,
    say,
)
from tokentell import InvalidRequest, ModelSettings, Settings
from tokentell.counting import memory
from tokentell.counting.history import History
from tokentell.counting.memory import BodyCounter
from tokentell.formats import FORMATS
from tokentell.formats.split_body import SplitBody
from tokentell.models.catalogue import Catalogue
from tokentell.plugin import Segment, cuts, jinja

MARKUP = [
    *(
        "<think>",
        "</think>",
        "<|im_start|>assistant",
        "<|im_end|>",
        "<|assistant|>",
        "<|im_assistant|>",
        "<|",
    ),
    *("<｜Assistant｜>", "]~b]", "]~b", "<|message_model|>", "<|open|>", "<assistant>", "</mm:think>"),
    *("\u0338", "\u1ac3\u0301", " ", "\n", "'s", "/"),
]
HOSTILE = st.lists(NOISE | st.sampled_from(MARKUP), max_size=4).map("".join)


@pytest.fixture(scope="module")
def everything(catalogue, models_dir, tmp_path_factory):
    """Laguna's and Hy3's real templates, on a stand-in vocabulary that has their opening tokens."""
    stand_ins = {}
    for model_id, opening in (LAGUNA, "<assistant>"), (HY3, "<｜hy_Assistant:opensource｜>"):
        template = models_dir / catalogue.find(model_id).model.repository / "chat_template.jinja"
        folder = model_folder(tmp_path_factory.mktemp("model"), None, tokenizer=byte_tokenizer(opening))
        (folder / template.name).symlink_to(template)
        stand_ins[model_id] = ModelSettings(folder=folder)
    others = Catalogue(Settings(models=stand_ins))
    return lambda model_id: others if model_id in stand_ins else catalogue


def counted(counter, model_id, body, format_name="chat", owner="me"):
    try:
        count = counter.count(format_name, json.dumps({"model": model_id, **body}).encode(), owner)
    except InvalidRequest as error:
        return repr(error)
    if count.remember:
        count.remember()
    return count.tokens


def counters(catalogue, **options):
    return BodyCounter(catalogue, smallest_bytes=0, **options), BodyCounter(
        catalogue, smallest_bytes=sys.maxsize
    )


@pytest.fixture
def whole_reads(monkeypatch):
    reads, parse = [], memory.parse_json
    monkeypatch.setattr(memory, "parse_json", lambda data: reads.append(1) or parse(data))
    return reads


def agent(turns, text="Seven jars."):
    messages = [say("system", "Be brief."), *HELLO]
    for n in range(turns):
        messages += [{**calling(call(f"c{n}")), "reasoning_content": f"Step {n}."}, result(f"c{n}", text)]
    return {"messages": messages, "tools": [function(description="Finds", parameters={"type": "object"})]}


@pytest.mark.parametrize("model_id", RENDERED)
@settings(max_examples=30)
@given(body=requests(HOSTILE, max_turns=9), data=st.data())
def test_a_growing_and_edited_conversation(everything, model_id, body, data):
    need(everything(model_id), model_id)
    remembering, plain = counters(everything(model_id), entries=data.draw(st.sampled_from([1, 3, 100])))
    format_name = data.draw(st.sampled_from(list(SPELLINGS)))
    messages = body["messages"]
    versions = [messages[:end] for end in range(1, len(messages) + 1)]
    for index in data.draw(st.lists(st.integers(0, len(messages) - 1), max_size=4)):
        before, changed, after = messages[:index], messages[index], messages[index + 1 :]
        versions += [
            [*before, *after],
            [*before, {**changed, "content": "Edited."}, *after],
            [
                *before,
                {name: value for name, value in changed.items() if name != "reasoning_content"},
                *after,
            ],
        ]
    for version in [*versions, *versions[::-1]]:
        spelled = SPELLINGS[format_name]({**body, "messages": version})
        assert counted(remembering, model_id, spelled, format_name) == counted(
            plain, model_id, spelled, format_name
        )


@pytest.mark.parametrize("model_id", RENDERED)
@settings(max_examples=30)
@given(body=requests(HOSTILE), data=st.data())
def test_a_settled_start_and_the_last_turns_are_the_whole_id_for_id(everything, model_id, body, data):
    model = need(everything(model_id), model_id)
    options = {
        name: data.draw(st.sampled_from(values or ["low"])) for name, values in model.model.options.items()
    }

    def ids(conversation):
        return model.tokenizer.encode(model.renderer.render(model.renderer.adapt(conversation), options))

    def settled_start(whole, tail):
        """The whole's ids up to the last turns, whose own ids must be those that they have after the stub."""
        prompt = model.renderer.render(model.renderer.adapt(tail), options)
        stub = "".join(segment.text for segment in prompt).index(model.renderer.quirks.turn_start.lstrip())
        while stub >= len(prompt[0].text):
            stub, prompt = stub - len(prompt[0].text), prompt[1:]
        own = model.tokenizer.encode([prompt[0]._replace(text=prompt[0].text[stub:]), *prompt[1:]])
        assert whole[-len(own) :] == own == ids(tail)[-len(own) :]
        return whole[: -len(own)], ids(tail)[: -len(own)]

    messages, starts = body["messages"], {}
    for end in range(1, len(messages) + 1):
        shorter = {**body, "model": model_id, "messages": messages[:end]}
        history = History(model, SplitBody(FORMATS["chat"], json.dumps(shorter).encode()), b"")
        whole = ids(read(shorter))
        for index in range(1, end):
            if tail := history.tail(index, bool(body["tools"])):
                settled = settled_start(whole, tail.conversation)
                assert starts.setdefault((index, tail.outlook), settled) == settled


@pytest.mark.parametrize("format_name", SPELLINGS)
@pytest.mark.parametrize("model_id", RENDERED)
def test_an_agents_conversation_is_read_whole_only_once(everything, whole_reads, model_id, format_name):
    need(everything(model_id), model_id)
    remembering, _ = counters(everything(model_id))
    for turns in range(1, 6):
        counted(remembering, model_id, SPELLINGS[format_name](agent(turns)), format_name)
    assert len(whole_reads) == 1


def test_claude_codes_moving_lines_do_not_get_in_the_way(catalogue, whole_reads):
    remembering, _ = counters(catalogue)
    for turns in range(4, 9):
        body = as_messages(agent(turns))
        body["system"].insert(0, {"type": "text", "text": f"x-anthropic-billing-header: n={turns};"})
        for message in body["messages"][-3:]:
            message["content"][-1]["cache_control"] = {"type": "ephemeral"}
        counted(remembering, DEEPSEEK, body, "messages")
    assert len(whole_reads) == 1


def test_one_keys_conversation_is_no_help_to_another(catalogue, whole_reads):
    remembering, _ = counters(catalogue)
    for owner in "ab":
        counted(remembering, DEEPSEEK, agent(3), owner=owner)
    assert len(whole_reads) == 2


def nested(depth):
    return [nested(depth - 1)] if depth else []


REFERENCE = {"type": "tool_reference", "tool_name": "late"}
ENDINGS = {
    "a deferred tool is found": [calling(call("x")), result("x", [REFERENCE])],
    "a result for an old call": [calling(call("x", "g")), result("c0"), result("x")],
    "a stray result": [say("assistant", "Hm."), result("c1"), result("c0")],
    "calls with no id": [calling(call(None)), result(None), calling(call(None)), result("call_0")],
    "an image": [calling(call("x")), result("x", [image_part(image_bytes(57, 29))])],
    "an empty turn": [say("assistant", ""), say("system", "Late.")],
    "a cut emoji": [say("assistant", "\ud83e"), *HELLO],
    "a wrong type": [say("assistant", 7)],
    "audio": [say("assistant", "Hm."), say("user", [{"type": "input_audio"}])],
    "too deep": [say("assistant", "Hm.", extra=nested(126))],
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("model_id", RENDERED)
def test_turns_that_lean_on_earlier_ones_or_are_wrong(everything, model_id, ending):
    need(everything(model_id), model_id)
    remembering, plain = counters(everything(model_id))
    start, more = agent(2)["messages"], [calling(call("y")), result("y")]
    for tools in [], [function()]:
        for messages in start, start + ENDINGS[ending], start + ENDINGS[ending] + more, start + more:
            body = {"messages": messages, "tools": [*tools, {**function("late"), "defer_loading": True}]}
            assert counted(remembering, model_id, body) == counted(plain, model_id, body)


@pytest.mark.parametrize(
    "change",
    [
        {"system": "Other."},
        {"tools": []},
        {"tools": 7},
        {"system": 7},
        {"extra": nested(128)},
        {"model": K3},
        {"extra": 1e999},
    ],
    ids=range(7),
)
def test_a_change_beside_the_messages(catalogue, change):
    need(catalogue, change.get("model", DEEPSEEK))
    remembering, plain = counters(catalogue)
    for body in as_messages(agent(3)), as_messages(agent(4)) | change:
        assert counted(remembering, DEEPSEEK, body, "messages") == counted(plain, DEEPSEEK, body, "messages")


WORD = "international"  # one token, so a cut inside it shows


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (f" {WORD}" * 28_000, f" {WORD}" * 1_000),
        (f" {WORD * 500}", WORD * 1_700),
        (f" {WORD * 1_900}", WORD * 100),
    ],
    ids=["at 400,000", "a run that begins a turn", "a run that ends one"],
)
def test_kimis_cuts_fall_where_they_would(catalogue, earlier, later):
    need(catalogue, K2)
    remembering, plain = counters(catalogue)
    for last in "And?", later, f"x {later}", f"xx{later}":
        body = {"messages": [say("user", earlier), say("assistant", "Yes."), say("user", last)]}
        assert counted(remembering, K2, body) == counted(plain, K2, body)


def test_threads_that_evict_each_others_conversations(catalogue):
    remembering, plain = counters(catalogue, entries=4)
    bodies = [agent(turns, f"Shelf {n}. " * n) for turns in range(1, 9) for n in range(8)] * 4
    random.Random(0).shuffle(bodies)
    with ThreadPoolExecutor(8) as pool:
        counts = list(pool.map(lambda body: counted(remembering, DEEPSEEK, body), bodies))
    assert counts == [counted(plain, DEEPSEEK, body) for body in bodies]


def test_an_unknown_template_is_never_taken_to_have_independent_turns(tmp_path):
    assert not folder_model(model_folder(tmp_path)).has_independent_turns


def test_a_token_that_could_reach_into_the_opening_one_makes_it_no_boundary(tmp_path):
    tokenizer = folder_model(model_folder(tmp_path, tokenizer=byte_tokenizer("<a>", "x<", "[b]"))).tokenizer
    assert [tokenizer.is_boundary(markup) for markup in ("<a>", "\n<a>", "[b]c", "c")] == [
        False,
        True,
        True,
        False,
    ]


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
        conversation = renderer.adapt(read(body))
        assert catalogue.find(model_id).renderer.render(conversation, {}) == renderer.render(conversation, {})


@pytest.mark.parametrize("model_id", [DEEPSEEK, K2, K3, MIMO])
@given(texts=st.lists(HOSTILE, max_size=6))
def test_texts_counted_together_count_as_they_do_apart(catalogue, model_id, texts):
    tokenizer = need(catalogue, model_id).tokenizer
    segments = [Segment(text, tokenizer.special_in_text) for text in texts]
    assert tokenizer.count_each(segments) == [len(tokenizer.encode([segment])) for segment in segments]
