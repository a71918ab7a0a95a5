"""Models that an operator adds, in front of vLLM's Python server: `make test-engines`.

The request that the service forwards must give vLLM the very ids that were counted and billed.
"""

import json
import re
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest

import peers
from added import (
    DEEPSEEK_VOCABULARY,
    MISTRALS,
    ODD,
    catalogue_of,
    conversations,
    gpt_oss_folder,
    mistral_folder,
    service_of,
    template_folder,
)
from engine import answer
from processes import tokentell
from support import HELLO, function, read, say
from tokentell import Counter, ModelSettings, Settings
from tokentell_families.gpt_oss.harmony import _encoding, _ranks

TOOLS = {"one-tool", "tools-no-system", "bare-tool", "no-description"}
LOOPS = {"call", "call-with-text", "parallel-calls", "call-then-turn", "reasoning-in-loop", "agent-loop"}
LOOPS |= {"user-after-result", "openai-id"}
# The generations that are refused, as docs/models.md lists them. Of these, a count is refused only if the
# template would lose a result or a call beside another.
REFUSED = {
    **dict.fromkeys(["command-a", "command-r7b", "deepseek-r1-distill", "deepseek-v3"], TOOLS | LOOPS),
    **dict.fromkeys(["deepseek-v3.1", "gemma2", "gemma3", "gemma3n", "llama3"], TOOLS | LOOPS),
    **dict.fromkeys(["olmo3-think", "phi3.5", "phi4"], TOOLS | LOOPS),
    **dict.fromkeys(["granite3.3", "kimi-k2-thinking", "lfm2", "smollm3"], LOOPS),
    **dict.fromkeys(["gpt-oss", "llama3.1"], frozenset({"parallel-calls"})),
}
NEEDS_STRING_FORMAT = {"k2-horizon"}


def pytest_generate_tests(metafunc):
    if "template" in metafunc.fixturenames:
        folder = metafunc.config.getoption("--templates-dir")
        names = json.loads((folder / "index.json").read_bytes()) if folder else ["none"]
        metafunc.parametrize("template", names)


@contextmanager
def vllm(name, files, *flags, mode="hf", parser="hermes", reply="Seven.", **config):
    subject = peers.Subject(name, name, "llama", mode, parser, "<｜end▁of▁sentence｜>")
    with peers.weightless_vllm(subject, files, reply, "--enable-scale-out", *flags, **config) as server:
        yield f"http://127.0.0.1:{server.port}/v1"


def render(url, body):
    """The ids that vLLM makes of a request, or its refusal."""
    reply = httpx2.post(f"{url}/chat/completions/render", json=body | {"model": "m"}, trust_env=False)
    return reply.json()["token_ids"] if reply.is_success else reply.text


def lost_words(chat, prompt):
    """The words of its texts, and the names of its tools, that a prompt lacks."""
    conversation = read(chat)
    words = re.findall("[A-Za-z]+", " ".join(message.text for message in conversation.messages))
    return [word for word in (*words, *(tool.name for tool in conversation.tools)) if word not in prompt]


@pytest.fixture
def compare(engine, settings, accounts, monkeypatch):
    """Generate each request on the model "own", and give the names of those that are refused."""

    def compare(catalogue, url, requests, more=lambda body: {}):
        service = service_of(catalogue, engine, settings, accounts, monkeypatch)
        theirs, refused, faults = SimpleNamespace(), set(), []
        tokenizer = service.catalogue.find("own").tokenizer

        def shown(ids):
            return repr(ids if isinstance(ids, str) else "".join(tokenizer.pieces(ids))[-400:])

        def script(body):
            theirs.ids = render(url, body | more(body))
            return answer(prompt=len(theirs.ids))

        engine.script = script
        for name, chat in requests.items():
            reply = service.post("chat", chat, model="own", max_tokens=1)
            inspected = service.inspect(chat, model="own", include=["ids"]).json
            if reply.status_code != 400:
                assert (
                    reply.json["usage"]["prompt_tokens"] == service.tokens(chat, "own") == inspected["tokens"]
                )
                assert not lost_words(chat, "".join(tokenizer.pieces(inspected["ids"]))), name
            else:
                refused.add(name)
                assert "error" in inspected or inspected["left_out"], reply.text
                if "error" in inspected or name not in ("tools-no-system", "call"):
                    continue
                script(chat)  # these need no fitting, and their count is still the template's
            if inspected["ids"] != theirs.ids:
                faults += [name, shown(inspected["ids"]), shown(theirs.ids)]
        assert not faults, "\n".join(faults)
        return refused

    return compare


@pytest.fixture(scope="module")
def any_template():
    """A server that takes the template from each request, so that one serves all."""
    with vllm("any", [DEEPSEEK_VOCABULARY], "--trust-request-chat-template") as url:
        yield url


@pytest.fixture(scope="module")
def string_format():
    flags = "--trust-request-chat-template", "--chat-template-content-format", "string"
    with vllm("string", [DEEPSEEK_VOCABULARY], *flags) as url:
        yield url


def test_a_template(request, compare, templates_dir, template, tmp_path):
    templates = template_folder(tmp_path, templates_dir, template)
    url = request.getfixturevalue("string_format" if template in NEEDS_STRING_FORMAT else "any_template")
    cases = conversations(templates_dir)
    refused = compare(
        catalogue_of(own=tmp_path),
        url,
        cases | ODD,
        lambda body: {"chat_template": templates["tool_use" if body.get("tools") else "default"]},
    )
    assert refused & cases.keys() == REFUSED.get(template, set())


@pytest.mark.parametrize("repository", ["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-4.0-350m"])
def test_a_model_with_its_own_files(compare, templates_dir, real_hub, tmp_path, repository):
    assert tokentell(real_hub, "models", "pull", repository, "--to", tmp_path).returncode == 0
    with vllm("real", [], "--tokenizer", tmp_path / repository) as url:
        refused = compare(catalogue_of(own=tmp_path / repository), url, conversations(templates_dir))
    assert refused == (LOOPS if "SmolLM3" in repository else set())


OPTIONS = {
    **{
        f"effort {effort}": {"messages": HELLO, "reasoning_effort": effort}
        for effort in ("none", "low", "max")
    },
    **{
        f"tool_choice {choice}": {"messages": HELLO, "tools": [function("stock")], "tool_choice": choice}
        for choice in ("none", "required")
    },
    "a JSON object": {"messages": HELLO, "response_format": {"type": "json_object"}},
    "a schema": {
        "messages": HELLO,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "a", "schema": {"type": "object"}},
        },
    },
    "a plain prefill": {
        "messages": [*HELLO, say("assistant", "There are \n ")],
        "continue_final_message": True,
    },
}


@pytest.mark.parametrize("kind", MISTRALS)
def test_mistral(compare, templates_dir, tmp_path, settings, accounts, engine, monkeypatch, kind):
    folder = mistral_folder(tmp_path / "own", kind)
    catalogue = catalogue_of(own=folder)
    with vllm(
        kind.replace(" ", "-"), folder.iterdir(), mode="mistral", parser="mistral", vocab_size=131_072
    ) as url:
        assert not compare(catalogue, url, conversations(templates_dir) | ODD | OPTIONS)
        service = service_of(catalogue, engine, settings, accounts, monkeypatch)
        service.set("own", engine_url=url, engine_model="m")
        reply = service.post("messages", model="own")
    assert reply.status_code == 200, reply.text
    assert reply.json["content"][0]["text"].strip() == "Seven."
    assert service.last_row().drift_tokens == 0


HARMONY_REPLY = (
    "<|channel|>analysis<|message|>I should look.<|end|><|start|>assistant"
    '<|channel|>commentary to=functions.stock <|constrain|>json<|message|>{"shelf": 2}<|call|>'
)


def test_gpt_oss(compare, templates_dir, tmp_path, settings, accounts, engine, monkeypatch):
    catalogue = catalogue_of(own=gpt_oss_folder(tmp_path / "own"))
    ids = _encoding().encode(HARMONY_REPLY, allowed_special="all")
    with vllm(
        "gpt-oss",
        [DEEPSEEK_VOCABULARY],
        "--reasoning-parser",
        "openai_gptoss",
        parser="openai",
        reply=ids,
        model_type="gpt_oss",
    ) as url:
        refused = compare(catalogue, url, conversations(templates_dir) | ODD | OPTIONS)
        service = service_of(catalogue, engine, settings, accounts, monkeypatch)
        service.set("own", engine_url=url, engine_model="m")
        chat = {"messages": HELLO, "tools": [function("stock", description="Jars", parameters={})]}
        thought, made = service.post("messages", chat, model="own", max_tokens=len(ids)).json["content"]
    assert refused == {"a prefill", "a plain prefill"}
    assert thought["thinking"] == "I should look."
    assert (made["name"], made["input"]) == ("stock", {"shelf": 2})
    assert service.last_row().drift_tokens == 0


def test_gpt_oss_beside_openais_own_build_of_harmony(templates_dir, tmp_path):
    """That build checks the vocabulary file's sha256, so this also proves the ranks that are read here."""
    lines = (b"%b %d\n" % (b64encode(token), rank) for token, rank in _ranks().items())
    (tmp_path / "o200k_base.tiktoken").write_bytes(b"".join(lines))
    command = [
        peers.installed("openai-harmony") / "bin/python",
        peers.WEIGHTLESS.with_name("harmony_peer.py"),
    ]
    env = {"TIKTOKEN_ENCODINGS_BASE": str(tmp_path)}
    chats = conversations(templates_dir)
    answers = [say("assistant", "Seven."), say("assistant", "Seven.", reasoning_content="Hm.")]
    for number, (name, chat) in enumerate(list(chats.items())):
        messages = [*chat["messages"], answers[number % 2]]
        chats[f"{name}, finished"] = chat | {"messages": messages, "add_generation_prompt": False}
    (tmp_path / "chats.json").write_text(json.dumps(chats))
    theirs = json.loads(subprocess.check_output([*command, tmp_path / "chats.json"], env=env))
    counter = Counter(Settings(models={"own": ModelSettings(folder=gpt_oss_folder(tmp_path / "own"))}))
    for name, chat in chats.items():  # that build writes a result's recipient after its channel
        ours = counter.encode_request(chat | {"model": "own"})
        assert (len(ours), ours[-1]) == (len(theirs[name]), theirs[name][-1]), name
