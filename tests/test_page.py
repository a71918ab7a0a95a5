"""The page, in real Chromium."""

import json
import random
import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from conformance.check import as_messages, as_responses
from engine import Engine, running
from fleet import fleet_of
from support import DEEPSEEK, HELLO, REQUESTS, function, model_folder, say

KEY = "from-the-environment"
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
CUT_OFF = """[document.documentElement, ...document.querySelectorAll("td, th")]
    .filter((own) => own.scrollWidth > own.clientWidth + 1).map((own) => own.textContent)"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, deepseek_dir):
    """Beside DeepSeek there are two cheaper models: one has a small window, and one drops the tools."""
    home = tmp_path_factory.mktemp("page")
    others = (
        f'[models.narrow]\nlike = "{DEEPSEEK}"\ncontext_window = 500\ninput_price = 0.1\noutput_price = 1\n'
        f'[models.toolless]\nfolder = "{model_folder(home / "own")}"\ninput_price = 0.01\noutput_price = 1'
    )
    with running(Engine()) as engine, fleet_of(1, home, deepseek_dir, engine, model_settings=others) as fleet:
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
        expect(page.locator("#models tbody tr")).to_have_count(4)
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
    expect(page.locator("#models tbody tr")).to_have_count(4)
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
    page.get_by_text("Show all 202").click()
    expect(page.locator("#parts tbody tr")).to_have_count(202)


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


def named(model=DEEPSEEK, text="Hello"):
    return {"model": model, "messages": [say("user", text)]}


def counted(fleet, body):
    return fleet.post(KEY, path="/v1/tokenize", **body).json()["tokens"]


def test_no_old_answer_stands_while_a_call_is_pending(visit):
    page, held = visit(), []
    paste(page, request=named(), previous=named())
    expect(page.locator("#divergence")).to_contain_text("shorter than one cache block")
    page.route("**/v1/inspect", lambda route: held.append(route))
    paste(page, request=named(text="Hello jar"))
    for panel in "#summary", "#divergence", "#models":
        expect(page.locator(panel)).to_have_text("Counting…")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect_count(page, 85)


def test_a_count_on_another_model_than_the_named_one_says_so(visit):
    page = visit()
    paste(page, request=named("gpt-4o"))
    expect(page.locator("#summary .warning")).to_contain_text("names gpt-4o, which cannot be counted here")
    paste(page, request=named("NARROW[1m]"))
    expect(page.locator("#summary")).to_contain_text("84 tokens on narrow")
    expect(page.locator("#summary .warning")).to_have_count(0)
    paste(page, previous=named())
    expect(page.locator("#divergence")).to_contain_text("It is for another model")
    page.select_option("#model", "toolless")
    expect(page.locator("#divergence .warning")).to_contain_text(f"changed from {DEEPSEEK} to NARROW[1m]")
    expect(page.locator("#summary .warning")).to_contain_text("This count is for toolless")


def test_the_form_outlasts_another_key_a_reload_and_back(visit, fleet):
    page, typed = visit(), {"request": json.dumps(named()), "previous": json.dumps(named(text="Hi"))}
    page.select_option("#model", "narrow")
    page.select_option("#format", "messages")
    paste(page, **typed)
    for step in (
        lambda: page.fill("#key", fleet.accounts.keys.create("")),
        page.reload,
        lambda: (page.goto(f"{fleet.instances[0].url}/healthz"), page.go_back()),
        lambda: (page.goto(f"{fleet.instances[0].url}/#key={KEY}"), page.go_back()),
    ):
        step()
        expect(page.locator("#summary")).to_contain_text("84 tokens on narrow")
        for name, value in {**typed, "format": "messages", "model": "narrow"}.items():
            expect(page.locator(f"#{name}")).to_have_value(value)
    page.fill("#key", fleet.accounts.keys.create("", models=[DEEPSEEK]))
    expect(page.get_by_role("alert")).to_contain_text("narrow")


def test_the_example_is_not_compared_with_a_typed_request(visit):
    page = visit()
    expect(page.locator("#divergence")).to_contain_text("The system text changed.")
    page.locator("#request").select_text()
    page.keyboard.type(json.dumps(HELLO))
    expect_count(page, 84)
    expect(page.locator("#previous")).to_have_value("")
    expect(page.locator("#divergence")).to_be_hidden()


def test_the_cheapest_model_is_one_that_takes_the_request(visit, fleet):
    page, request = visit(), {**REQUESTS["call"], "messages": [say("user", " jar" * 999)]}
    paste(page, request=request)
    expect_count(page, tokens := counted(fleet, request))
    rows = page.locator("#models tbody tr")
    expect(rows).to_contain_text(
        [
            f"{DEEPSEEK} cheapest",
            "Pro",
            "toolless leaves out the tools",
            "narrow too long for its window of 500",
        ]
    )
    expect(rows.first).to_contain_text(f"${tokens * 0.61e-6:.3g}")
    paste(page, request=HELLO)
    expect(rows).to_contain_text(["toolless cheapest", "narrow", DEEPSEEK])


QUOTED = {
    **REQUESTS["call"],
    "messages": [say("user", 'It\'s "$5" \\ `é`\n'), *REQUESTS["call"]["messages"][1:]],
}
CURL = "curl https://api.example.com/v1/{} \\\n  -H 'Authorization: Bearer sk-theirs' \\\n  "
PASTES = {
    "Messages": json.dumps(as_messages(QUOTED)),
    "Responses": json.dumps(as_responses(QUOTED)),
    "in a fence": f"```json\n{json.dumps(QUOTED, indent=1)}\n```\n",
    "with options that generation refuses": json.dumps(QUOTED | {"logprobs": True, "n": 3}),
    "curl": CURL.format("chat/completions") + f"-d {shlex.quote(json.dumps(QUOTED, indent=1))}",
    "curl in a script": "#!/bin/sh\n# It's a test\nexport KEY=sk-theirs\n\n"
    + CURL.format("chat/completions")
    + f"-d{shlex.quote(json.dumps(QUOTED))}",
    "curl in double quotes": "$ "
    + CURL.format("messages")
    + '--json "{}" -s'.format(re.sub(r'([\\"$`])', r"\\\1", json.dumps(as_messages(QUOTED)))),
    "curl from a browser": CURL.format("responses")
    + "--data-raw $'{}'".format(re.sub(r"([\\'])", r"\\\1", json.dumps(as_responses(QUOTED)))),
    "curl with a here document": CURL.format("tokenize") + f"-d @- <<'EOF'\n{json.dumps(QUOTED)}\nEOF\n",
}


def test_it_takes_what_people_paste(visit, fleet):
    page, sent = visit(), []
    page.on("request", lambda request: sent.append(request.post_data or ""))
    for name, text in PASTES.items():
        paste(page, request=text)
        expect(page.locator("#summary strong"), name).to_have_text(str(counted(fleet, QUOTED)))
    assert "sk-theirs" not in "".join(sent)
    for text in "Hello, world", """curl x/v1/tokenize -d '{"model": "narrow", "text": "Hello, world"}'""":
        paste(page, request=text)
        expect(page.locator("#summary")).to_contain_text(re.compile("^3 tokens.*Read as plain text"))
    for text, cause in {
        "curl x/v1/messages -d @body.json": "takes its body from @body.json",
        "curl x/v1/messages -H 'a: b'": "has no body",
        """curl x -d '{"input": "'"$PROMPT"'"}'""": "has the shell's $PROMPT",
        """curl x -d '{"input": "What's the time?"}'""": "perhaps at an apostrophe",
        json.dumps(HELLO[0]): 'has no "messages"',
    }.items():
        paste(page, request=text)
        expect(page.get_by_role("alert")).to_contain_text(cause)


@pytest.mark.parametrize("frame", ["{}", "\n curl x -d '{}'"])
def test_the_caret_goes_to_a_json_fault(visit, frame):
    page = visit()
    text = frame.format('{"messages": [\n' + f"{json.dumps(HELLO[0])},\n" * 655 + "]}")
    paste(page, request=text)
    expect(page.get_by_role("alert")).to_contain_text(
        f"line {656 + frame.count(chr(10))}, column 37: nothing follows"
    )
    box = page.locator("#request")
    expect(box).to_be_focused()
    assert box.evaluate("box => [box.selectionStart, box.scrollTop > 9000]") == [text.rindex(","), True]
    page.keyboard.press("Control+Home")
    page.keyboard.type(" ")
    expect(page.get_by_role("alert")).to_be_visible()
    assert box.evaluate("box => box.selectionStart") == 1  # it is the typist's


def test_a_faults_line_is_the_one_that_python_names(visit):
    dice, whole, lines = random.Random(0), json.dumps(QUOTED | {"a": [1.5e3, -2, None, {}, []]}, indent=1), {}
    for _ in range(999):
        at = dice.randrange(len(whole))
        text = whole[:at] + dice.choice(["", *"\"\\,:[]{}x\n'"]) + whole[at + dice.randrange(2) :]
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            if not (text[: error.pos].rstrip().endswith(",") and text[error.pos] in "]}"):  # a trailing comma
                lines[text] = error.lineno
    script = """async (texts) => {
        const { jsonFault } = await import("/static/json_fault.js");
        return texts.map((text) => text.slice(0, jsonFault(text).position).split("\\n").length);
    }"""
    assert visit().evaluate(script, list(lines)) == list(lines.values())
    assert len(lines) > 500


def drawn(locator):
    """The marks that CSS draws in a panel."""
    script = "all => all.map((own) => getComputedStyle(own, '::before').content)"
    return [json.loads(mark) for mark in locator.locator(".mark").evaluate_all(script)]


def test_nothing_that_takes_a_token_is_invisible(visit):
    page = visit()
    paste(page, request="a\n\nb 👨\u200d👩\u200d👧👍🏽🇫🇷 e\u0301\u200b")
    expect(page.locator("#tokens span").last).to_have_text("\u200b")
    assert drawn(page.locator("#tokens")) == ["↵", "↵", "ZWJ", "ZWJ", "U+200B"]
    widths = page.locator("#tokens span").evaluate_all(
        "all => all.map((own) => own.getClientRects()[0].width)"
    )
    assert min(widths) > 3
    shown = page.locator("#tokens span").evaluate_all("all => all.map((own) => +(own.dataset.tokens ?? 1))")
    expect_count(page, sum(shown))
    for before, now, mark in ("a\nb", "a\r\nb", "\\r"), ("a b", "a\xa0b", "NBSP"):
        paste(page, request=named(text=now), previous=named(text=before))
        expect(page.locator("#divergence")).to_contain_text(f"is now U+{ord(now[1]):04X}")
        assert drawn(page.locator("#divergence ins"))[0] == mark


def test_parts_are_sorted_and_long_names_are_whole(visit):
    page, prefix = (
        visit(viewport={"width": 360, "height": 740}),
        "mcp__the_pantrys_own_long_server_name__" * 2,
    )
    tools = [
        function(prefix + name, description="jar " * size) for name, size in [("b", 9), ("c", 99), ("a", 50)]
    ]
    paste(page, request={"messages": HELLO, "tools": tools})
    names = page.locator("#parts bdi", has_text=prefix)
    for heading, order in (None, "cab"), ("Tokens", "bac"), ("#", "bca"), ("Part", "abc"):
        if heading:
            page.locator("#parts").get_by_role("button", name=heading).click()
        expect(names).to_have_text([prefix + name for name in order])
    assert page.evaluate(CUT_OFF) == []


def test_on_a_phone_problems_and_figures_are_in_view(visit, fleet):
    page, key = (
        visit("wrong", viewport={"width": 360, "height": 640}, is_mobile=True),
        fleet.accounts.keys.create(""),
    )
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    fleet.post(key, messages=[say("user", " jar" * 200_000)])
    page.fill("#key", key)
    expect(page.locator("#usage tbody")).to_contain_text("200,083")
    assert page.evaluate(CUT_OFF) == []
    paste(page, request={"messages": [{}]})
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_usage_refreshes_and_a_cached_day_has_its_colour(visit, fleet):
    key, messages = fleet.accounts.keys.create(""), [say("user", " jar" * (2 * 1568 - 83))]
    page = visit(key=None)
    page.clock.install()
    page.fill("#key", key)
    expect(page.locator("#usage")).to_contain_text("No generations yet")
    for _ in range(4):
        fleet.post(key, messages=messages)
    page.clock.fast_forward(16_000)
    expect(page.locator("#usage")).to_contain_text("4 generations")
    cached, uncached = (
        page.locator(f"#usage td .{name}").bounding_box()["width"] for name in ("cached", "uncached")
    )
    assert cached / uncached == pytest.approx(3, rel=0.02)


def test_a_proxys_error_is_not_the_users_and_ends_a_download(visit):
    page = visit()
    expect(page.locator("#models tbody tr")).to_have_count(4)
    gone = {"status": 502, "body": "<html>Bad Gateway</html>"}
    page.route(
        "**/v1/inspect",
        lambda own: own.fulfill(**gone) if '"models"' in own.request.post_data else own.continue_(),
    )
    page.get_by_role("button", name="Download and count").click()
    expect(page.locator("#models")).to_contain_text("a proxy in front of it sent HTTP 502")
    page.route("**/v1/inspect", lambda route: route.fulfill(**gone))
    page.get_by_role("button", name="Download and count").click()
    expect(page.get_by_role("alert")).to_contain_text("HTTP 502. Your input is not at fault.")
    expect(page.get_by_text("Downloading")).to_be_hidden()
    page.unroute_all()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#models tbody tr")).to_have_count(15)
