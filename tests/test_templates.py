"""An operator's own model, whose template nobody here has read."""

import json
import re

import pytest

from support import (
    HELLO,
    call,
    calling,
    folder_model,
    function,
    model_folder,
    prompt_text,
    read,
    result,
    say,
    text_parts,
)
from tokentell import ModelUnavailable, SettingsError, Uncountable
from tokentell.plugin import TemplateRenderer
from tokentell.prompts.text import count_text

PLAIN = "{% for m in messages %}[{{ m.role }}:{{ m.content }}]{% endfor %}"
REMINDER = "<system-reminder>\n{}\n</system-reminder>".format
LATE = [say("system", "S"), say("user", "U"), say("assistant", "A"), say("system", "L"), say("user", "V")]


@pytest.fixture
def render(tmp_path):
    def render(template, messages, config=None, options=None, **body):
        model = folder_model(model_folder(tmp_path, template, config), options=options or {})
        return prompt_text(model, {"messages": messages, **body})

    return render


def test_parts_are_joined_for_a_template_that_would_print_a_list(render):
    assert render(PLAIN, [say("user", text_parts("a", "b"))]) == "[user:a\nb]"


@pytest.mark.parametrize(
    "template",
    [
        PLAIN.replace("messages", "messages if m.role != 'system' or m is sameas messages[0]"),
        PLAIN.replace("messages", "messages|selectattr('role', 'eq', 'system')")
        + PLAIN.replace("messages", "messages|rejectattr('role', 'eq', 'system')"),
        "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('no') }}{% endfor %}" + PLAIN,
    ],
    ids=["drops", "hoists", "raises"],
)
def test_a_later_system_message_keeps_its_place(render, template):
    assert render(template, LATE) == f"[system:S][user:U][assistant:A][user:{REMINDER('L')}][user:V]"


def test_a_template_of_strictly_alternating_turns(render):
    template = (
        "{% for m in messages if m.role in ('system', 'tool') %}{{ raise_exception('role') }}{% endfor %}"
        "{% for m in messages %}{% if (m.role == 'user') != loop.index is odd %}"
        "{{ raise_exception('take turns') }}{% endif %}{% endfor %}" + PLAIN
    )
    assert render(template, LATE) == f"[user:{REMINDER('S')}\n\nU][assistant:A][user:{REMINDER('L')}\n\nV]"
    with pytest.raises(Uncountable, match=r"messages\[2\].*cannot write a tool result"):
        render(template, [*HELLO, calling(call("a")), result("a")])
    assert (
        render(template, [say("assistant", "Me first."), *HELLO])
        == "[user:Continue.][assistant:Me first.][user:Hello]"
    )


def test_a_template_that_takes_only_parts(render, caplog):
    assert render("{% for m in messages %}[{{ m.content[0].text }}]{% endfor %}", HELLO) == "[Hello]"
    assert "--chat-template-content-format openai" in caplog.text


@pytest.mark.parametrize(
    ("loop", "takes_parts"),
    [
        ("{% for m in messages %}{% for p in m['content'] | list %}", True),
        ("{% set rest = messages[1:] %}{% for m in rest %}{% for p in m.content %}", True),
        ("{% set n = namespace(a=messages) %}{% for m in n.a %}{% for p in m.content %}", True),
        ("{% for m in messages %}{% set content = '' %}{% for p in content %}", True),
        ("{% for m in messages %}{% set text = m.content %}{% for p in text %}", False),
        ("{% for x in [] %}{% for p in x.content %}", False),
    ],
)
def test_content_is_a_list_where_vllm_finds_a_loop_over_it(render, loop, takes_parts):
    shown = "{% for m in messages %}{{ m.content[0].text|default(m.content ~ '?') }}{% endfor %}"
    assert render(loop + "{% endfor %}{% endfor %}" + shown, HELLO) == ("Hello" if takes_parts else "Hello?")


@pytest.mark.parametrize("name", ["reasoning_content", "reasoning", "thinking"])
def test_reasoning_has_three_names(render, name):
    template = PLAIN.replace("}}]", "}}{{ m.NAME }}]".replace("NAME", name))
    assert "[assistant:AHm]" in render(
        template, [*HELLO, say("assistant", "A", reasoning_content="Hm"), *HELLO]
    )


CALLS = PLAIN.replace(
    "}}]",
    "}}{% for c in m.tool_calls %}{{ c.id }}{{ c.function.arguments.key }}{% endfor %}{{ m.tool_call_id }}]",
)
IN_FIRST_USER = PLAIN.replace("messages", "messages if m.role != 'system'").replace(
    "{{ m.content }}",
    "{{ messages[0].content if loop.first and messages[0].role == 'system' }}{{ m.content }}",
)
FIRST_SYSTEM_ONLY = PLAIN.replace(
    "messages",
    "messages if m.role != 'system' or m is sameas(messages|selectattr('role', 'eq', 'system')|first)",
)
LONG_ID = "call_Ab3dEf6hIj9kLm2nOp5qRs8t"


def test_call_ids_are_shortened_for_a_template_that_insists(render):
    template = "{% for m in messages if m.tool_call_id|length % 9 %}{{ raise_exception('9') }}{% endfor %}"
    messages = [*HELLO, calling(call(LONG_ID), call("abcdefgh1")), result(LONG_ID), result("abcdefgh1")]
    assert re.fullmatch(
        r"\[user:Hello]\[assistant:(\w{9})abcdefgh1]\[tool:ok\1]\[tool:okabcdefgh1]",
        render(template + CALLS, messages),
    )
    assert LONG_ID in render(CALLS, messages)


def test_a_user_may_follow_a_result_in_a_template_that_wants_an_answer_first(render):
    template = (
        "{% for m in messages if m.role == 'user' or (m.role == 'assistant' and not m.tool_calls) %}"
        "{{ raise_exception('take turns') if (m.role == 'user') != loop.index is odd }}{% endfor %}"
    )
    prompt = render(template + CALLS, [*HELLO, calling(call("a")), result("a"), say("user", "Stop")])
    assert prompt == "[user:Hello][assistant:a][tool:oka][assistant:Noted.][user:Stop]"


def test_system_text_survives_a_template_that_writes_it_only_in_a_final_user_message(render):
    template = CALLS.replace("messages", "messages if m.role != 'system'").replace(
        "{{ m.content }}", "{{ messages[0].content if loop.last and m.role == 'user' }}{{ m.content }}"
    )
    assert render(template, [say("system", "S"), *HELLO]) == "[user:SHello]"
    in_loop = render(template, [say("system", "S"), *HELLO, calling(call("a")), result("a")])
    assert in_loop.startswith(f"[user:{REMINDER('S')}]")


@pytest.mark.parametrize(
    ("template", "messages", "expected"),
    [
        (IN_FIRST_USER, [say("system", "S")], f"[user:{REMINDER('S')}]"),
        (IN_FIRST_USER, [say("system", "S"), *HELLO], "[user:SHello]"),
        (FIRST_SYSTEM_ONLY, LATE, f"[system:S][user:U][assistant:A][user:{REMINDER('L')}][user:V]"),
        (
            "{{ raise_exception('no') if messages[0].role != 'system' }}" + PLAIN,
            HELLO,
            "[system:][user:Hello]",
        ),
    ],
)
def test_system_messages_in_templates_that_are_particular(render, template, messages, expected):
    assert render(template, messages) == expected


def test_tools_that_are_written_only_in_a_system_message(render):
    template = "{{ tools[0].function.name if tools and messages[0].role == 'system' }}" + PLAIN
    assert render(template, HELLO, tools=[function("stock")]) == "stock[system:][user:Hello]"
    assert render(template, HELLO) == "[user:Hello]"


def test_what_a_template_refuses_is_not_said_to_be_left_out(tmp_path):
    template = "{{ raise_exception('no') if tools or messages|selectattr('tool_calls')|list }}" + PLAIN
    assert folder_model(model_folder(tmp_path, template)).renderer.quirks.left_out == []


def test_a_processors_template(render, tmp_path):
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": "P" + PLAIN}))
    assert render(None, HELLO, tools=[function()]) == "P[user:Hello]"
    assert render(PLAIN, HELLO) == "P[user:Hello]"
    assert render(PLAIN, HELLO, tools=[function()]) == "[user:Hello]"


def test_a_template_that_writes_one_call_or_else_text(render):
    template = (
        "{% for m in messages %}"
        "[{{ m.tool_calls[0].function.arguments if m.tool_calls else m.content }}]{% endfor %}"
    )
    turn = say("assistant", "Wait.", tool_calls=[call("a", arguments='{"a":true}')])
    assert render(template, [turn, result("a")]) == "[Wait.][{'a': True}][ok]"
    with pytest.raises(Uncountable, match="several calls in one turn"):
        render(template, [calling(call("a"), call("b"))])


def test_a_template_that_writes_no_text_does_not_load(render):
    with pytest.raises(ModelUnavailable, match="does not write a user's text"):
        render("{% for m in messages %}{{ m.value }}{% endfor %}", HELLO)


def test_the_other_files_that_transformers_saves(render, tmp_path):
    (tmp_path / "special_tokens_map.json").write_text('{"bos_token": {"content": "^"}}')
    (tmp_path / "additional_chat_templates").mkdir()
    (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("{{ bos_token }}T" + PLAIN)
    assert render(PLAIN, HELLO, tools=[function()]) == "^T[user:Hello]"


def test_the_dialect_of_transformers(render):
    template = (
        "{% for m in messages %}\n  {% generation %}{{ m.content|tojson }}{% endgeneration %}"
        "{% break %}{% endfor %}"
        "{{ '<' + {'b': 1, 'a': 1e-5}|tojson }}{{ strftime_now('%%') }}{{ eos_token }}{{ tools is none }}"
    )
    prompt = render(
        template, [say("user", "<é>"), say("assistant", "Hi")], {"eos_token": "$", "add_bos_token": True}
    )
    assert prompt == '"<é>"<{"b": 1, "a": 1e-05}%$True'


def test_named_templates(render):
    config = {
        "chat_template": [
            {"name": "tool_use", "template": "T" + PLAIN},
            {"name": "default", "template": PLAIN},
        ]
    }
    assert render(None, HELLO, config) == "[user:Hello]"
    assert render(None, HELLO, config, tools=[function()]) == "T[user:Hello]"


def test_each_of_two_templates_gets_its_own_content_format(render):
    looping = "{% for m in messages %}{% for p in m.content %}<{{ p.text }}>{% endfor %}{% endfor %}"
    for default, for_tools, expected in (PLAIN, looping, "<Hello>"), (looping, PLAIN, "[user:Hello]"):
        listed = [{"name": "default", "template": default}, {"name": "tool_use", "template": for_tools}]
        assert render(None, HELLO, {"chat_template": listed}, tools=[function()]) == expected


def test_a_subclass_has_the_last_word_on_a_message(tmp_path):
    class Renamed(TemplateRenderer):
        def message(self, message):
            return {"value": super().message(message)["content"]}

    model = folder_model(model_folder(tmp_path, "{% for m in messages %}[{{ m.value }}]{% endfor %}"))
    assert Renamed(model.files(download=False)).render(read({"messages": HELLO}), {})[0].text == "[Hello]"


def test_a_template_cannot_leave_its_sandbox(render):
    with pytest.raises(ModelUnavailable, match="unsafe"):
        render("{{ messages.__class__.__mro__ }}", HELLO)


def test_options_reach_the_template_and_a_misspelt_one_is_named(render):
    assert render("{{ mood }}" + PLAIN, HELLO, options={"mood": "calm"}) == "calm[user:Hello]"
    with pytest.raises(ModelUnavailable, match=r"options\.mod: the chat template has no such option"):
        render("{{ mood }}" + PLAIN, HELLO, options={"mod": "calm"})


def test_a_value_that_the_template_refuses_stops_the_start(tmp_path):
    folder = model_folder(tmp_path, "{{ raise_exception('too hot') if heat }}" + PLAIN)
    with pytest.raises(SettingsError, match=r"options\.heat.*too hot"):
        folder_model(folder, options={"heat": 9}).preload()


def test_a_model_with_no_template_counts_only_text(tmp_path):
    model = folder_model(model_folder(tmp_path, template=None))
    assert count_text(model, "jar") == 3
    with pytest.raises(ModelUnavailable, match="no chat template"):
        prompt_text(model, {"messages": HELLO})
