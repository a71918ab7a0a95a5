"""What a request may hold."""

import io
import json
from urllib.parse import quote

import PIL.Image
import pytest
from hypothesis import given

from strategies import VALUES
from support import (
    DEEPSEEK,
    HELLO,
    K2,
    call,
    calling,
    folder_model,
    function,
    image_bytes,
    model_folder,
    need,
    prompt_text,
    say,
)
from tokentell.errors import OverLimit, Uncountable
from tokentell.formats import json_text
from tokentell.formats.images import image_at, inline_image
from tokentell.limits import Limit

LINK = {"type": "image_url", "image_url": {"url": "http://x.test/a"}}
TURN = [say("assistant", "b"), say("user", "a")]


def post(client, body, path="/v1/tokenize"):
    return client.post(path, data=json.dumps({"model": DEEPSEEK, **body}), content_type="application/json")


def nested(leaf, depth=60):
    return {"type": "object", "properties": {"a": nested(leaf, depth - 1)}} if depth else leaf


@pytest.mark.parametrize(
    ("most", "unit", "body"),
    [
        (50_000, "messages", lambda n: {"messages": (TURN * n)[:n]}),
        (10_000, "tools", lambda n: {"messages": HELLO, "tools": [function()] * n}),
        (
            10_000,
            "images",
            lambda n: {
                "messages": [say("user", [LINK] * 9_999), *(TURN[0], say("user", [LINK])) * (n - 9_999)]
            },
        ),
        (1_000, "tool calls in one turn", lambda n: {"messages": [calling(*[call("a")] * n)]}),
        (512, "characters in a tool's name", lambda n: {"messages": [calling(call("a", "f" * n))]}),
        (1_000_000, "JSON values", lambda n: {"text": "", "x": [0] * (n - 4)}),
        (1_000_000, "JSON values", lambda n: {"messages": [say("user", "a", x=[0] * (n - 13)), *TURN]}),
        (
            250_000,
            "JSON values in calls' arguments",
            lambda n: {
                "messages": [calling(call("a", arguments=json.dumps({"a": [0] * (n - 3)})), call("b"))]
            },
        ),
    ],
    ids=range(8),
)
def test_each_limit_holds_though_the_start_is_remembered(client, most, unit, body):
    with post(client, body(most)) as response:
        assert response.status_code == 200
    refused = post(client, body(most + 1))
    assert refused.status_code == 413
    assert refused.json["error"]["message"] == f"the request is over the limit of {most:,} {unit}"


def test_a_prompt_is_limited_in_bytes(client):
    assert "16,000,000 bytes of prompt" in post(client, {"messages": [say("user", "罐" * 5_400_000)]}).text


def test_a_small_schema_cannot_expand_without_bound(catalogue):
    tool = function(parameters=nested({"type": "string", "description": "a\n" * 150_000}))
    with pytest.raises(OverLimit, match="bytes of prompt"):
        prompt_text(need(catalogue, K2), {"messages": HELLO, "tools": [tool]})


@pytest.mark.parametrize(
    "loop", ["{{ tools | tojson(indent=99) }}", "{% for _ in range(99999) %}{{ tools }}{% endfor %}"]
)
def test_nor_can_a_template_expand_it(tmp_path, loop):
    model = folder_model(
        model_folder(tmp_path, "{{ messages[0].content }}{% if tools %}" + loop + "{% endif %}")
    )
    with pytest.raises(OverLimit, match="bytes of prompt"):
        prompt_text(model, {"messages": HELLO, "tools": [function(parameters=nested({"enum": [0] * 2_000}))]})


def test_a_batch_holds_four_requests_worth(client):
    item, path = {"messages": [], "tools": [function()] * 10_000}, "/v1/tokenize/batch"
    assert post(client, {"items": [item] * 4}, path).status_code == 200
    assert "40,000 tools, in all items together" in post(client, {"items": [item] * 5}, path).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@given(value=VALUES)
def test_values_are_bounded_before_they_are_built_and_text_does_not_count(encoding, value):
    def count(item):
        children = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
        return 1 + sum(map(count, children))

    whole = ['\\",[{≜' * 50, value, "\\"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "_SAFE_TO_PARSE", 0)
        patch.setattr(json_text, "VALUES", Limit(count(whole), "values"))
        assert json_text.parse_json(json.dumps(whole, ensure_ascii=False).encode(encoding)) == whole
        patch.delattr(json_text, "_decode")
        with pytest.raises(OverLimit):
            json_text.parse_json(json.dumps([whole] * 3, ensure_ascii=False).encode(encoding))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {"icc_profile": bytes(5_000_000)}),
        ("JPEG", {"comment": b"\xff\xc0\xff\xda", "icc_profile": b"\xff\xc0" * 99_999, "progressive": True}),
        ("MPO", {"save_all": True, "append_images": [PIL.Image.new("RGB", (9, 9))]}),
        ("GIF", {"comment": b",!" * 999, "loop": 0, "transparency": 0}),
    ],
)
def test_metadata_is_passed_over(kind, options):
    PIL.Image.new("RGB", (57, 29)).save(buffer := io.BytesIO(), kind, **options)
    image = inline_image(buffer.getvalue())
    assert (image.size, image.media_type) == ((57, 29), f"image/{kind.lower().replace('mpo', 'jpeg')}")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_cut_in_its_header_is_refused(kind):
    for length in range(24):
        with pytest.raises(Uncountable):
            inline_image(image_bytes(57, 29, kind)[:length])


def test_a_percent_encoded_image():
    data = image_bytes(57, 29, "JPEG") + b"=\r\n=41 %41"
    assert image_at(f"data:,{quote(data, safe='= ')}").data == data
