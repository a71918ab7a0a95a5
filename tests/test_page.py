"""The page, in real Chromium."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from engine import Engine, running
from fleet import fleet_of
from support import DEEPSEEK, REQUESTS, function, say

KEY = "from-the-environment"
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, deepseek_dir):
    with (
        running(Engine()) as engine,
        fleet_of(1, tmp_path_factory.mktemp("page"), deepseek_dir, engine) as fleet,
    ):
        yield fleet


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser, fleet):
    """Fails on a script error, a breach of the policy, or a request to anywhere else."""
    origin, faults = fleet.instances[0].url, []

    def open_page(key=KEY, **device):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(f"{origin}/#key={key}" if key else origin)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert faults == []


def paste(page, **fields):
    for name, value in fields.items():
        page.locator(f"#{name}").evaluate(
            "(box, text) => { box.value = text; box.dispatchEvent(new Event('input')) }",
            value if isinstance(value, str) else json.dumps(value),
        )


def expect_count(page, tokens):
    expect(page.locator("#summary strong")).to_have_text(f"{tokens:,}")


def test_it_opens_with_a_working_example_in_each_format(visit, fleet):
    page = visit()
    for name, path in {
        "chat": "tokenize",
        "messages": "messages/count_tokens",
        "responses": "responses/input_tokens",
    }.items():
        page.select_option("#format", name)
        body = json.loads(page.input_value("#request"))
        counted = fleet.post(KEY, path=f"/v1/{path}", **{"messages": None, **body}).json()
        expect_count(page, counted.get("tokens") or counted["input_tokens"])
        expect(page.locator("#divergence")).to_contain_text("The system text changed.")
        expect(page.locator("#divergence")).to_contain_text("1,568 cached tokens are lost")
        expect(page.locator("#models tr")).to_have_count(2)
    assert KEY not in page.url


def test_by_keyboard_from_no_key(visit):
    page = visit(key=None)
    expect(page.get_by_role("alert")).to_contain_text("Paste an API key")
    page.keyboard.type("wrong")
    expect(page.get_by_role("alert")).to_have_text("Invalid API key")
    page.keyboard.press("Control+a")
    page.keyboard.type(KEY)
    expect(page.locator("#summary")).to_contain_text(DEEPSEEK)
    for stroke in "Tab", "End", "Tab", "Tab", "Control+a":
        page.keyboard.press(stroke)
    page.keyboard.type("Hello, world")
    expect(page.locator("#tokens span")).to_have_text(["Hello", ",", " world"])
    page.keyboard.press("Tab")
    expect(page.locator("#tokens")).to_be_focused()


def test_pasted_text_stays_text(visit, fleet):
    page, request = visit(), {"messages": [say("user", HOSTILE, name=HOSTILE)], "tools": [function(HOSTILE)]}
    paste(page, request=request, previous={**request, "messages": [say("user", "a")]})
    for panel in "#tokens", "#parts", "#divergence":
        expect(page.locator(panel)).to_contain_text("<img src=x")
    paste(page, request={"messages": [say("user", [{"type": HOSTILE}])]})
    expect(page.get_by_role("alert")).to_contain_text(HOSTILE)
    assert (page.title(), page.locator("body img, body script").count()) == ("tokentell", 0)
    assert "default-src 'none'" in fleet.http.get(fleet.instances[0].url).headers["Content-Security-Policy"]


def test_a_request_is_sent_as_it_was_typed(visit):
    page = visit()
    paste(page, previous="", request={**REQUESTS["user"], "tools": [function(parameters={"b": 1.0, "1": 2})]})
    expect(page.locator("#tokens")).to_contain_text('{"b": 1.0, "1": 2}')
    paste(page, request="{,")
    expect(page.get_by_role("alert")).to_contain_text("The request is not JSON")


def test_on_a_dark_phone_with_a_right_to_left_text(visit):
    page = visit(viewport={"width": 360, "height": 740}, color_scheme="dark", is_mobile=True)
    expect(page.locator("#models tr")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 22, 26)")
    page.select_option("#format", "text")
    paste(page, request="שלום עולם")
    expect(page.locator("#tokens")).to_have_text("שלום עולם")
    page.locator("#tokens").scroll_into_view_if_needed()
    first, last = (
        span.bounding_box()["x"]
        for span in (page.locator("#tokens span").first, page.locator("#tokens span").last)
    )
    assert first > last > 180


def test_a_request_of_100k_tokens(visit):
    page, turn = visit(), [say("user", " jar" * 998), say("assistant", "a")]
    paste(page, previous="", request={"messages": [*turn * 100, say("user", "The end")]})
    expect(page.locator("#summary strong")).to_contain_text("100,")
    page.locator("#tokens").scroll_into_view_if_needed()
    page.locator("#tokens > div").last.scroll_into_view_if_needed()
    expect(page.locator("#tokens span", has_text=" end").last).to_be_visible()
    assert page.locator("#tokens span").count() < 10_000
    page.get_by_text("All 202 parts").click()
    expect(page.locator("#parts details tr")).to_have_count(202)


def test_the_usage_chart(visit, fleet):
    key = fleet.accounts.keys.create("", credit=10**9)
    for _ in range(2):
        fleet.post(key, messages=[say("user", " jar" * 3917)])
    page = visit(key)
    expect(page.locator("#usage")).to_contain_text(
        "2 generations cost $0.00347. 39.2% of their input was cached"
    )
    cached, uncached = (
        page.locator(f".chart .{name}").bounding_box()["height"] for name in ("cached", "uncached")
    )
    assert cached / uncached == pytest.approx(3136 / 4864, rel=0.02)


def test_the_causes_of_misses_are_ranked(visit, fleet):
    key = fleet.accounts.keys.create("")
    for minute in range(3):
        fleet.post(key, messages=[say("system", f"It is 09:4{minute}."), say("user", " jar" * 3917)])
    causes = visit(key).locator("#misses li")
    expect(causes).to_contain_text(
        ["system_changed at messages[0]: 2 calls lost $0.00287", "new_conversation: 1 call"]
    )
    expect(causes.first).to_contain_text("move a clock")
