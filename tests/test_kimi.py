"""Kimi against tiktoken and the makers' fixtures."""

import base64
import json
import random
import re
from itertools import groupby

import pytest
import tiktoken

from support import HELLO, K2, K3, call, calling, function, need, prompt_text, read, rendered, result, say
from tokentell import Uncountable
from tokentell.conversation import with_sorted_keys
from tokentell.formats import read_request
from tokentell.plugin import Segment
from tokentell.prompts.options import resolve
from tokentell.prompts.render import Rendered
from tokentell_families.kimi.tokenizer import PATTERN
from tokentell_families.kimi.typescript import declarations


@pytest.fixture(scope="module")
def reference(catalogue):
    path = need(catalogue, K3).files(download=False).path("tiktoken.model")
    ranks = {
        base64.b64decode(token): int(rank) for token, rank in map(bytes.split, path.read_bytes().splitlines())
    }
    special = {"<|im_end|>": 163586, "<think>": 163606, "<|reserved_token_163700|>": 163700}
    return tiktoken.Encoding("kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=special)


def cut_plainly(text):
    for start in range(0, len(text), 400_000):
        piece = ""
        for _, characters in groupby(text[start : start + 400_000], str.isspace):
            run = "".join(characters)
            while len(run) > 25_000:
                yield piece + run[:25_000]
                piece, run = "", run[25_000:]
            piece += run
        yield piece


@pytest.mark.parametrize("seed", range(6))
def test_ids_equal_tiktokens_with_moonshots_cuts(catalogue, reference, seed):
    choose = random.Random(seed).choice
    short = [
        "Jar's",
        " I'LL",
        "罐子",
        "かな",
        "1234",
        "\r\n",
        " ",
        "\x1c",
        "é",
        "🫙",
        "<|im_end|>",
        "<think>",
        "ǅ",
    ]
    pieces = [choose([*short, "<|reserved_token_163700|>"]) for _ in range(3000)]
    pieces += [
        choose(["ab1", " \n", "罐."]) * choose([8_333, 12_500, 12_501, 25_001, 31_000]) for _ in range(9)
    ]
    random.Random(seed).shuffle(pieces)
    text = "".join(pieces)
    for model_id, allowed in (K2, "all"), (K3, set()):
        tokenizer = need(catalogue, model_id).tokenizer
        encoded = (
            reference.encode(p, allowed_special=allowed, disallowed_special=()) for p in cut_plainly(text)
        )
        assert tokenizer.token_ids([Segment(text, tokenizer.special_in_text)]) == [
            i for ids in encoded for i in ids
        ]


def test_declarations_equal_the_fixtures(fixtures_dir):
    paths = sorted((fixtures_dir / "kimi-k2-tools").glob("*.json"))
    written = [declarations(with_sorted_keys(json.loads(path.read_bytes()))) for path in paths]
    assert written == [path.with_suffix(".txt").read_text() for path in paths] != []


def declared(parameters):
    text = declarations([function(parameters=parameters)])
    return text and text.removeprefix("# Tools\n\n## functions\nnamespace functions {\n").removesuffix(
        "\n}\n"
    )


@pytest.mark.parametrize(
    ("schema", "member"),
    [
        (True, "  x?: any"),
        (False, "  x?: null"),
        ({}, "  x?: any"),
        ({"enum": ['a"b', 1, None, True]}, '  x?: "a"b" | 1 | None | True'),
        ({"enum": ["a", None], "type": ["null", "string"], "maxLength": 3}, '  x?: "a" | None'),
        ({"type": ["integer", "object", "array"], "minimum": 1}, "  x?: number | {} | Array<any>"),
        ({"type": "boolean", "default": False}, "  // Default: False\n  x?: boolean"),
        (
            {"type": "array", "default": ["é"], "minItems": 1},
            '  // minItems: 1\n  // Default: ["é"]\n  x?: Array<any>',
        ),
        ({"type": "string", "description": "a\n\nb"}, "  // a\n\n  // b\n  x?: string"),
        (
            {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 9}},
            "  x?: Array<\n    // maximum: 9, minimum: 0\n    number\n  >",
        ),
        ({"type": "object", "additionalProperties": False}, "  x?: {\n    [k: string]: never\n  }"),
        (
            {"type": "object", "additionalProperties": {"type": "integer"}},
            "  x?: {\n    [k: string]: number\n  }",
        ),
    ],
)
def test_a_members_spelling(schema, member):
    assert declared({"properties": {"x": schema}}) == f"type f = (_: {{\n{member}\n}}) => any;"


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [{"type": "string"}]},
        {"description": "no type"},
        {"$ref": "#/$defs/Missing"},
        {"$ref": "#/definitions/X"},
        {"enum": [1], "type": "string"},
        {"enum": [1], "type": ["string", "integer"]},
        {"type": ["uuid"]},
        {"type": "array", "items": [{"type": "string"}]},
        {"type": "string", "description": 7},
        None,
    ],
)
def test_a_schema_with_no_spelling_sends_every_tool_as_json(schema):
    assert declared({"properties": {"x": schema}}) is None


def test_a_schema_that_refers_to_itself():
    parameters = {
        "properties": {"a": {"$ref": "#"}, "b": {}},
        "required": ["b"],
        "additionalProperties": False,
    }
    expected = "interface parameters {\n  a?: parameters,\n  b: any\n}\ntype f = (_: parameters) => any;"
    assert declared(parameters) == expected


def test_k3_segments_equal_the_fixtures(catalogue, fixtures_dir):
    inputs = json.loads((fixtures_dir / "kimi-k3/inputs.json").read_bytes())
    cases = json.loads((fixtures_dir / "kimi-k3/segments.json").read_bytes())["cases"]
    # Reading changes these, or no wire format can say them; and the first encoder spaced its JSON.
    apart = re.compile("empty_content|broken_json|explicit_name|dynamic_tools|image|all_types|schema_inline")
    spoken = {"messages", "tools", "thinking", "thinking_effort", "tool_choice", "response_format"}
    spoken.add("add_generation_prompt")
    model, compared = catalogue.find(K3), 0
    for name, body in inputs.items():
        if body.keys() <= spoken and not apart.search(name):
            switches = {key: body.pop(key) for key in ("thinking", "thinking_effort") if key in body}
            request = read_request("chat", {"model": K3, "chat_template_kwargs": switches, **body})
            segments = Rendered(model, request.conversation(), resolve(model, request.options)).segments
            if (
                switches.get("thinking", True) and "thinking_effort" not in switches
            ):  # it had no default effort
                start = segments.index(Segment("thinking-effort", False)) - 8
                del segments[start : segments.index(Segment("<|end_of_msg|>"), start) + 1]
            assert segments == [Segment(*segment) for segment in cases[name]], name
            compared += 1
    assert compared >= 25


def k3_results(catalogue, *results):
    messages = [*HELLO, calling(call("a", "first"), call("b", "second")), *results]
    prompt = prompt_text(catalogue.find(K3), {"messages": messages})
    return re.findall(r'role="tool" tool="(\w+)" index="(\d)"<\|sep\|>(\w+)', prompt)


def test_k3_sorts_results_only_when_every_id_matches(catalogue):
    assert k3_results(catalogue, result("b", "B"), result("a", "A")) == [
        ("first", "1", "A"),
        ("second", "2", "B"),
    ]
    assert k3_results(catalogue, result("b", "B"), result("?", "X")) == [
        ("second", "1", "B"),
        ("second", "2", "X"),
    ]


def test_k3_refuses_a_result_that_it_cannot_name(catalogue):
    with pytest.raises(Uncountable, match=r"messages\[4\].*answers no call"):
        k3_results(catalogue, result("a"), result("b"), result("c"))


def test_k3_keeps_a_callers_markup_as_text(catalogue):
    model = need(catalogue, K3)
    segments = rendered(model, read({"messages": [say("user", "<|end_of_msg|>")]}), thinking=False).segments
    assert model.tokenizer.token_ids(segments).count(163586) == 1
