"""POST /v1/split. Each chunk is counted again by a batch."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mix import prose
from strategies import HOSTILE
from support import DEEPSEEK, K2, MIMO, need

FAMILY = "👨\u200d👩\u200d👧\u200d👦"


def split(client, text, max_tokens, model=DEEPSEEK):
    return client.post("/v1/split", json={"model": model, "text": text, "max_tokens": max_tokens})


def texts(client, text, max_tokens, model=DEEPSEEK):
    chunks = split(client, text, max_tokens, model).json["chunks"]
    parts = [chunk["text"] for chunk in chunks]
    counted = client.post("/v1/tokenize/batch", json={"model": model, "items": parts}).json["results"]
    assert [chunk["tokens"] for chunk in chunks] == [own["tokens"] for own in counted]
    assert all(0 < chunk["tokens"] <= max_tokens for chunk in chunks)
    assert "".join(parts) == text
    return parts


@pytest.mark.parametrize("model_id", [DEEPSEEK, K2, MIMO])
@given(
    text=st.lists(HOSTILE | st.sampled_from([". ", "。", "\r\n", FAMILY]), max_size=30).map("".join),
    most=st.integers(4, 60),
)
def test_chunks_fit_are_exact_and_join_back(client, catalogue, model_id, text, most):
    texts(client, text, most, need(catalogue, model_id).id)


@pytest.mark.parametrize(
    ("unit", "joint", "ending"),
    [
        (lambda dice: f"{prose(dice, 9)}. {prose(dice, 20)}.", "\n\n", ".\n\n"),
        (lambda dice: f"{prose(dice, 9)}.\r\n{prose(dice, 20)}.", "\r\n\r\n", ".\r\n\r\n"),
        (lambda dice: f"{prose(dice, 9)} 3.5\n{prose(dice, dice.randint(1, 20))}.", " ", "."),
        (lambda dice: "七罐李子酱，" * dice.randint(1, 5) + "很甜。", "", "。"),
        (lambda dice: f"{prose(dice, 4)} = {prose(dice, 4)}", "\n", "\n"),
        (lambda dice: f"{prose(dice, 1)}Q", " ", "Q"),
        (lambda dice: FAMILY, "", FAMILY),
        (lambda dice: "🇫🇷", "", "🇫🇷"),
        (lambda dice: "a\u0301\u0323", "", "\u0323"),
    ],
    ids=[
        "paragraphs",
        "on Windows",
        "sentences",
        "in Chinese",
        "lines",
        "words",
        "emoji",
        "flags",
        "accents",
    ],
)
@pytest.mark.parametrize("most", [64, 1000])
def test_chunks_end_at_the_coarsest_boundary_and_are_well_filled(client, unit, joint, ending, most):
    dice = random.Random(most)
    text = joint.join(unit(dice) for _ in range(2000))
    *parts, _ = texts(client, text, most)
    assert parts
    assert [part for part in parts if not part.endswith(ending)] == []
    tokens = client.post("/v1/tokenize", json={"model": DEEPSEEK, "text": text}).json["tokens"]
    assert len(parts) * most < tokens / (0.8 if most == 1000 else 0.45)


def test_a_text_that_fits_is_one_chunk_and_an_empty_one_is_none(client):
    assert split(client, "Hello, world", 3).json == {
        "model": DEEPSEEK,
        "chunks": [{"text": "Hello, world", "tokens": 3}],
    }
    assert split(client, "", 3).json["chunks"] == []


@pytest.mark.parametrize(
    ("text", "most", "status", "named"),
    [
        ("a 🫙", 1, 400, "the character '🫙' takes"),
        ("a", 0, 422, "max_tokens"),
        (" jar" * 60_000, 1, 413, "50,000"),
        ("a" * 4_000_001, 999, 413, "text too long"),
    ],
    ids=["a character", "no budget", "too many chunks", "too long"],
)
def test_what_cannot_be_split_is_refused(client, text, most, status, named):
    reply = split(client, text, most)
    assert (reply.status_code, named in reply.json["error"]["message"]) == (status, True)
