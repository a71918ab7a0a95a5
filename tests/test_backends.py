"""The three tokenizer backends, on small vocabularies of our own."""

import base64
import json
import unicodedata

import pytest
import sentencepiece
import tiktoken
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from support import HELLO, MIMO, ROOT, byte_tokenizer, count, folder_model, model_folder, need, read
from tokentell import ModelUnavailable, Uncountable
from tokentell.plugin import RanksTokenizer, Segment
from tokentell.prompts.text import count_text


def test_stored_padding_and_truncation_are_ignored(tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.truncation, tokenizer.padding = tokenizers.Truncation(16), tokenizers.Padding(length=16)
    model = folder_model(model_folder(tmp_path, tokenizer=tokenizer))
    assert (count_text(model, "jar " * 100), count_text(model, "")) == (400, 0)


def test_the_start_token_is_counted_once_and_only_where_the_template_writes_it(tmp_path):
    tokenizer = byte_tokenizer("<s>")
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing([{"ids": [256]}, {"seq": "A"}])
    template, config = "{{ bos_token }}{{ messages[0].content }}", {"bos_token": {"content": "<s>"}}
    model = folder_model(model_folder(tmp_path, template, config, tokenizer))
    assert (count(model, read({"messages": HELLO})), count_text(model, "Hello")) == (6, 5)


def test_a_token_listed_only_in_the_configuration_is_one_token(tmp_path):
    config = {"added_tokens_decoder": {"258": {"content": "<think>"}, "256": {"content": "<|im_start|>"}}}
    model = folder_model(model_folder(tmp_path, config=config))
    assert model.tokenizer.token_ids([Segment("<think><|im_start|>")]) == [258, 256]


def test_a_token_that_the_configuration_only_names_is_one_token(tmp_path):
    config = {"eos_token": "<end>", "additional_special_tokens": ["<tool>"]}
    assert count_text(folder_model(str(model_folder(tmp_path, config=config))), "<tool>a<end>") == 3


def test_nfc_is_the_engines_nfc(catalogue):
    ids = need(catalogue, MIMO).tokenizer.token_ids([Segment("e\u1ac3\u0301 a\u07fd\u0301")])
    assert ids == [68, 157, 104, 225, 53839, 264, 155, 121, 53839]  # from vllm-rs and tokenizers 0.23


@pytest.fixture(scope="module")
def nfc_tokenizer(tmp_path_factory):
    tokenizer = byte_tokenizer()
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    return folder_model(model_folder(tmp_path_factory.mktemp("nfc"), tokenizer=tokenizer)).tokenizer


def test_nfc_composes_except_across_a_late_mark(nfc_tokenizer):
    assert nfc_tokenizer.count([Segment("e\u0301")]) == len("é".encode())
    text = "e\u0301 e\u1ac3\u0301\u034f"
    assert nfc_tokenizer.count([Segment(text)]) == len("é e\u1ac3\u0301\u034f".encode())


@given(st.text("\x01\x02e\u0301\u1ac3"))
def test_a_text_keeps_the_characters_that_fence_late_marks(nfc_tokenizer, text):
    expected = "\u1ac3".join(unicodedata.normalize("NFC", part) for part in text.split("\u1ac3"))
    assert "".join(nfc_tokenizer.pieces(nfc_tokenizer.token_ids([Segment(text)]))) == expected


def test_a_pipeline_like_lagunas_counts_or_refuses_long_white_space(tmp_path):
    split, regex = tokenizers.pre_tokenizers.Split, tokenizers.Regex
    words = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    tokenizer = byte_tokenizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(
        [split(regex(r"(?:\r?\n)+(?!\r?\n)"), "merged_with_next"), split(regex(words))]
    )
    model = folder_model(model_folder(tmp_path, tokenizer=tokenizer))
    assert count_text(model, "a\r\n\n" + " " * 100_000) == 100_004
    with pytest.raises(Uncountable, match="tokenizer cannot encode"):
        count_text(model, "\n" * 4_000_000)


@pytest.fixture(scope="module", params=["engine", "tiktoken"])
def small_ranks(tmp_path_factory, request):
    tokens = [bytes([byte]) for byte in range(256)] + [
        b"ab",
        b"bc",
        b" a",
        b"abc",
        b"\xc3\xa9",
        b" abc",
        b"cab",
    ]
    path = tmp_path_factory.mktemp("ranks") / "small.tiktoken"
    path.write_bytes(
        b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    )
    pattern, special = r" ?\p{L}+|\s+|.", {"<a>": 300, "<a>b": 301}
    ranks = {token: rank for rank, token in enumerate(tokens)}
    reference = tiktoken.Encoding(
        "small", pat_str=pattern, mergeable_ranks=ranks, special_tokens={"<a>": 300}
    )
    files = folder_model(path.parent).files(download=False)
    files.brief = request.param == "tiktoken"
    return RanksTokenizer(files, path.name, pattern, special), reference


@given(st.lists(st.sampled_from([*"abc é\n\x00\xad", "<a>c"])).map("".join))
def test_ranks_give_tiktokens_ids(small_ranks, text):
    ours, reference = small_ranks
    assert ours.token_ids([Segment(text)]) == reference.encode(text, allowed_special="all")
    assert ours.token_ids([Segment(text, special=False)]) == reference.encode_ordinary(text)


def test_the_longer_of_two_special_tokens_wins(small_ranks):
    assert small_ranks[0].token_ids([Segment("<a>b<a>")]) == [301, 300]


@pytest.fixture
def sentencepiece_folder(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=ROOT / "LICENSE", model_prefix=tmp_path / "tokenizer", vocab_size=120, minloglevel=2
    )
    (tmp_path / "chat_template.jinja").write_text("<s>{{ messages[0].content }}</s><end>")
    return tmp_path


def test_sentencepiece(sentencepiece_folder):
    config = {"added_tokens_decoder": {"120": {"content": "<end>"}}}
    (sentencepiece_folder / "tokenizer_config.json").write_text(json.dumps(config))
    model = folder_model(sentencepiece_folder)
    hello = sentencepiece.SentencePieceProcessor(str(sentencepiece_folder / "tokenizer.model")).encode(
        "Hello"
    )
    assert model.tokenizer.token_ids(model.renderer.render(read({"messages": HELLO}), {})) == [
        1,
        *hello,
        2,
        120,
    ]


def test_sentencepiece_refuses_spacing_that_it_cannot_reproduce(sentencepiece_folder):
    (sentencepiece_folder / "tokenizer_config.json").write_text('{"legacy": false}')
    with pytest.raises(ModelUnavailable, match=r"add the model's tokenizer\.json"):
        count_text(folder_model(sentencepiece_folder), "Hello")
