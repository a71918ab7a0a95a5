"""Which copy of a tokenizer serves which key, when a call is held, and when copies are made and dropped."""

import weakref
from contextvars import copy_context
from types import SimpleNamespace

import pytest

from support import GLM, K3, MIMO, byte_tokenizer, need
from tokentell import Settings, heap
from tokentell.backends import encoder as encoder_module
from tokentell.backends import pace, upkeep
from tokentell.backends.encoder import LONG_TEXT, MOST_GROWTH, Encoder, all_encoders
from tokentell.models.catalogue import Catalogue
from tokentell.plugin import Segment
from tokentell.tenant import current_key

PACE = 1e-6
EARNING = "a " * 60_000  # at that pace


def new_encoder():
    source = byte_tokenizer("<|im_end|>")
    return Encoder(source, source.compile())


def as_key(key, function, *arguments):
    context = copy_context()
    context.run(current_key.set, key)
    return context.run(function, *arguments)


def send(encoder, key, text="jar"):
    assert len(as_key(key, encoder.encode, [text])[0]) == len(text)


def earn(encoder, *keys):
    send(encoder, "first")
    for key in keys:
        send(encoder, key, EARNING)
    upkeep.make_earned_copies([encoder])


@pytest.fixture
def encoder():
    return new_encoder()


@pytest.fixture(autouse=True)
def holds(monkeypatch):
    """The seconds for which each call would have been held."""
    seconds = []
    monkeypatch.setattr(encoder_module, "measure_pace", lambda _: PACE)
    monkeypatch.setattr(encoder_module, "wait_out", lambda hold, _: seconds.append(hold))
    return seconds


def test_one_key_alone_is_never_held(encoder, holds):
    send(encoder, "first", EARNING)
    send(encoder, "first")
    assert holds == []


@pytest.mark.parametrize("second", ["second", ""])
def test_once_two_keys_have_used_the_common_copy_both_are_held(encoder, holds, second):
    for key in "first", second, "first":
        send(encoder, key)
    assert len(holds) == 2


def test_a_call_is_held_if_a_second_key_comes_while_it_runs(encoder, holds, monkeypatch):
    def encode_beside_another(texts, **_):
        encoder.common.keys.add("second")
        return texts

    monkeypatch.setattr(encoder.common, "compiled", SimpleNamespace(encode_batch=encode_beside_another))
    send(encoder, "first")
    assert len(holds) == 1


def test_a_hold_depends_on_the_length_in_bytes_alone(encoder, holds):
    send(encoder, "first", "secret")
    for text in "secret", "public", "罐罐", "a longer text":
        as_key("second", encoder.encode, [text])
    assert holds[0] == holds[1] == holds[2] < holds[3]


@pytest.mark.parametrize(("elapsed", "slept"), [(0.25, 0.75), (1.25, 0.75), (2.5, 0.5)])
def test_a_call_that_overruns_its_hold_ends_at_a_multiple_of_it(monkeypatch, elapsed, slept):
    sleeps = []
    monkeypatch.setattr(pace, "time", SimpleNamespace(perf_counter=lambda: elapsed, sleep=sleeps.append))
    pace.wait_out(1, start=0)
    assert sleeps == [pytest.approx(slept, abs=0.002)]


def test_the_pace_is_measured_on_words_that_no_cache_has():
    texts = []
    pace.measure_pace(texts.extend)
    words = " ".join(texts).split()
    assert len(set(words)) == len(words) > 500


def test_a_key_that_was_held_long_enough_gets_a_copy_that_only_it_uses(encoder, holds):
    earn(encoder, "busy")
    send(encoder, "quiet")
    upkeep.make_earned_copies([encoder])
    holds.clear()
    send(encoder, "busy")
    assert holds == []
    send(encoder, "quiet")
    assert len(holds) == 1
    assert {key: copy.keys for key, copy in encoder.own.items()} == {"busy": {"busy"}}


def test_copies_are_bounded_over_all_models_and_a_busy_one_is_kept(monkeypatch):
    monkeypatch.setattr(upkeep, "MOST_COPIES", 2)
    one, other = new_encoder(), new_encoder()
    earn(one, "a", "b")
    send(other, "first")
    send(other, "c", EARNING)
    upkeep.make_earned_copies([one, other])
    assert set(one.own) == {"a", "b"}
    assert other.own == {}


def test_the_longest_idle_copy_makes_room_and_is_not_handed_on(encoder, monkeypatch):
    monkeypatch.setattr(upkeep, "MOST_COPIES", 2)
    earn(encoder, "a", "b")
    monkeypatch.setattr(upkeep, "IDLE_SECONDS", 0)
    send(encoder, "b")
    send(encoder, "a")
    dropped = weakref.ref(encoder.own["b"])
    earn(encoder, "c")
    assert set(encoder.own) == {"a", "c"}
    assert dropped() is None


def test_a_text_that_would_be_held_too_long_gets_a_copy_for_the_call(encoder, holds):
    send(encoder, "first")
    send(encoder, "second", "a " * 600_000)
    assert holds == []
    assert encoder.common.keys == {"first"}


@pytest.mark.parametrize(("growth", "is_kept"), [(0, True), (MOST_GROWTH, False)])
def test_a_long_text_leaves_nothing_behind_in_a_worker_that_has_grown(encoder, monkeypatch, growth, is_kept):
    monkeypatch.setattr(heap, "growth", lambda: growth)
    send(encoder, "first", "a" * LONG_TEXT)
    send(encoder, "first", "a" * (LONG_TEXT + 1))
    assert encoder.common.longest_text == LONG_TEXT + is_kept


def test_a_worker_that_has_grown_replaces_its_largest_idle_copies_until_it_is_small(monkeypatch):
    small, large = new_encoder(), new_encoder()
    send(small, "first", "a" * 10_000)
    send(large, "first", "a" * 90_000)
    kept, swollen = small.common, large.common
    monkeypatch.setattr(heap, "growth", lambda: MOST_GROWTH * (large.common is swollen))
    upkeep.shrink([small, large])
    assert large.common is swollen  # it is not idle yet
    monkeypatch.setattr(upkeep, "IDLE_SECONDS", 0)
    upkeep.shrink([small, large])
    assert large.common is not swollen
    assert small.common is kept


def test_shorter_texts_do_not_keep_a_swollen_copy_alive(encoder, monkeypatch):
    earn(encoder, "busy")
    send(encoder, "busy", "a" * 90_000)
    encoder.own["busy"].filled_at -= upkeep.IDLE_SECONDS
    send(encoder, "busy", "a" * 30_000)
    monkeypatch.setattr(heap, "growth", lambda: MOST_GROWTH)
    upkeep.shrink([encoder])
    assert encoder.own == {}


def test_a_worker_that_has_grown_drops_the_copies_of_idle_keys(encoder, monkeypatch):
    earn(encoder, "busy", "idle")
    encoder.own["idle"].used_at -= upkeep.IDLE_SECONDS
    monkeypatch.setattr(heap, "growth", lambda: MOST_GROWTH)
    upkeep.shrink([encoder])
    assert set(encoder.own) == {"busy"}


def test_a_model_that_is_loaded_later_is_part_of_the_resting_size(monkeypatch):
    sizes = [700]
    monkeypatch.setattr(heap, "resident_bytes", lambda: sum(sizes))
    monkeypatch.setattr(heap, "_resting_bytes", 0)
    assert heap.growth() == 0
    heap.note_resting_size()
    sizes.append(5)
    with heap.loading():
        sizes.append(80)
    assert heap.growth() == 5


@pytest.mark.parametrize("model_id", [GLM, K3, MIMO])
def test_every_copy_gives_the_same_ids(models_dir, monkeypatch, model_id):
    earlier = all_encoders()
    tokenizer = need(Catalogue(Settings(models_dir=models_dir)), model_id).tokenizer
    (encoder,) = set(all_encoders()) - set(earlier)
    prompt = [Segment("e\u1ac3\u0301 罐 jars\n\n" * 9_000 + "".join(sorted(tokenizer.added_tokens)))]
    expected = as_key("first", tokenizer.token_ids, prompt)
    assert as_key("second", tokenizer.token_ids, prompt) == expected
    upkeep.make_earned_copies([encoder])
    assert as_key("second", tokenizer.token_ids, prompt) == expected
    assert encoder.own["second"].keys == {"second"}
    monkeypatch.setattr(encoder_module, "LONGEST_HOLD", 0)
    assert as_key("third", tokenizer.token_ids, prompt) == expected
    assert encoder.common.keys == {"first", "second"}
