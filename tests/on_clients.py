"""Real agents in front of the service, set up as docs/recipes.md says: `make test-clients`."""

import itertools
import json
import os
import subprocess
from typing import NamedTuple

import httpx2
import pytest

import peers
from engine import Engine, answer, delta, running
from manual import examples
from processes import environment, serving
from support import GLM, ROOT, call, image_bytes, need, pdf_bytes

RECIPES = ROOT / "docs/recipes.md"
NODE_MODULES = peers.HOME / "npm/node_modules"
BLOCK = 1568
QUESTION, ANSWER, ASIDE = "What is in the pantry?", "Plums, pears and quinces.", "Words from an aside."
LABEL = "Damson jam, sealed in May"
# Each is over a block long, so that a turn which does not begin with the last one has fewer cached tokens.
SHELVES = {n: f"{fruit} {'1 ' * 800}jars" for n, fruit in enumerate(["plum", "pear", "quince"], 1)}

QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "npm_config_offline": "true",
}
QUIET_CODEX = """\
analytics.enabled = false
check_for_update_on_startup = false
features = { api_key_model_discovery = false, apps = false, plugins = false }
"""
# Where a recipe's block goes, by its language, and the command that runs it.
FILES = {
    "toml": ".codex/config.toml",
    "json": ".config/opencode/opencode.json",
    "js": "pantry/recipe.mjs",
    "python": "pantry/recipe.py",
}
COMMANDS = {"js": "node recipe.mjs", "python": "python recipe.py"}


class Step(NamedTuple):
    """A call that the model makes, and words that its result must have."""

    tool: str
    arguments: dict
    result: str


class Client(NamedTuple):
    """A recipe, the arguments that ask it the question, its tool for a shelf, and changes to its text."""

    heading: str
    arguments: tuple = ()
    tool: tuple = ("stock", lambda n: {"shelf": n})
    edits: tuple = ()

    def but(self, written, instead):
        return self._replace(edits=(*self.edits, (written, instead)))

    def read(self, shelf):
        name, arguments = self.tool
        return Step(name, arguments(shelf), SHELVES[shelf])


CLAUDE_CODE = Client("Claude Code", ("--print",), ("Read", lambda n: {"file_path": f"shelf{n}.txt"}))
CODEX = Client(
    "Codex",
    ("exec", "--strict-config", "--skip-git-repo-check"),
    ("exec_command", lambda n: {"cmd": f"cat shelf{n}.txt"}),
).but("model = ", f"{QUIET_CODEX}model = ")
OPENCODE = Client("opencode", ("run",), ("read", lambda n: {"filePath": f"shelf{n}.txt"}))
AI_SDK, PYDANTIC_AI = Client("Vercel AI SDK"), Client("Pydantic AI")


def pydantic_ai(api, **settings):
    return PYDANTIC_AI.but(f'"anthropic:{GLM}"', f'"{api}:{GLM}", model_settings={settings}')


AI_SDKS = {
    "ai-sdk-openai": AI_SDK,
    "ai-sdk-unstored": AI_SDK.but("prompt:", "providerOptions: { openai: { store: false } }, prompt:"),
    "ai-sdk-anthropic": AI_SDK.but("model: openai(", "model: anthropic("),
}
PYDANTIC_AIS = {
    "pydantic-ai-anthropic": PYDANTIC_AI,
    "pydantic-ai-chat": pydantic_ai("openai-chat"),
    "pydantic-ai-responses": pydantic_ai("openai-responses"),
    "pydantic-ai-unstored": pydantic_ai("openai-responses", openai_store=False),
    "pydantic-ai-chained": pydantic_ai("openai-responses", openai_previous_response_id="auto"),
}
WATCHED = (
    "print(agent.run_sync(",
    "async def watch(*_): ...\nprint(agent.run_sync(event_stream_handler=watch, user_prompt=",
)
CLIENTS = {
    "claude-code": CLAUDE_CODE,
    "codex": CODEX,
    "opencode": OPENCODE,
    "opencode-anthropic": OPENCODE.but("/openai-compatible", "/anthropic"),
    "opencode-responses": OPENCODE.but("/openai-compatible", "/openai"),
    **AI_SDKS,
    **{f"{name}-streamed": client.but("generateText", "streamText") for name, client in AI_SDKS.items()},
    **PYDANTIC_AIS,
    **{f"{name}-streamed": client.but(*WATCHED) for name, client in PYDANTIC_AIS.items()},
}


class Session:
    """A client's home, and a model that takes `steps` and then answers."""

    def __init__(self, service, home):
        self.url, self.key, self.home = service.url, service.keys.pop(), home
        self.steps, self.turns, self.asides, self.session_ids = [], [], [], []
        self._engine = service.engine
        service.engine.script = self.reply

    def reply(self, body):
        """A turn's output tokens are its number, which finds it in the usage log."""
        if not (body.get("tools") and QUESTION in json.dumps(body)):  # a title, a search or a sub-agent
            self.asides.append(body)
            return answer(delta(content=ASIDE), output=999)
        self.turns.append(body)
        self.session_ids.append(self._engine.own.headers["X-Session-Id"])
        n = len(self.turns)
        thought = delta(reasoning_content="Thought "), delta(reasoning_content=f"{n}.")
        if n > len(self.steps):
            return answer(*thought, delta(content=ANSWER), output=n)
        tool, arguments, _ = self.steps[n - 1]
        # Kimi K3 numbers its calls afresh on each turn.
        calls = delta(tool_calls=[{"index": 0, **call("tool:0", tool, json.dumps(arguments))}])
        return answer(*thought, delta(content=f"Step {n}."), calls, reason="tool_calls", output=n)

    def run(self, client, *arguments):
        """Follow the client's recipe, and return what it prints."""
        blocks = dict(examples(RECIPES, client.heading))
        for written, instead in ("http://127.0.0.1:8000", self.url), *client.edits:
            assert any(written in text for text in blocks.values()), f"the recipe has no {written}"
            blocks = {language: text.replace(written, instead) for language, text in blocks.items()}
        for language in blocks.keys() & FILES:
            (file := self.home / FILES[language]).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(blocks[language])
        (command,) = (COMMANDS.get(kind, blocks[kind]) for kind in blocks.keys() & {"sh", *COMMANDS})
        path = f"{NODE_MODULES}/.bin:{peers.installed('pydantic-ai')}/bin:{os.environ['PATH']}"
        outcome = subprocess.run(
            ["timeout", "90", "bash", "-c", f'{command.strip()} "$@"', "-", *client.arguments, *arguments],
            cwd=self.home / "pantry",
            env={"HOME": self.home, "PATH": path, "KEY": self.key, **QUIET},
            input="",
            capture_output=True,
            text=True,
        )
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def ask(self, client, steps, *arguments):
        self.steps = steps
        printed = self.run(client, QUESTION, *arguments)
        assert ANSWER in printed
        return printed

    def usage(self):
        """Each turn's row."""
        log = httpx2.get(f"{self.url}/v1/usage", headers={"x-api-key": self.key}, trust_env=False).json()
        rows = {row["output_tokens"]: row for row in log["data"]}
        return [rows[n] for n, _ in enumerate(self.turns, 1)]


@pytest.fixture(scope="module")
def service(catalogue, models_dir, tmp_path_factory):
    """It has a key for each test, and so a cache and a usage log for each."""
    need(catalogue, GLM)
    home, keys = tmp_path_factory.mktemp("service"), [f"key{n}" for n in range(100)]
    variables = {"TOKENTELL_MODELS_DIR": models_dir, "TOKENTELL_API_KEYS": ",".join(keys)}
    with running(Engine()) as engine:
        (settings,) = examples(RECIPES, "Recipes")
        (config := home / "c.toml").write_text(settings.text.replace("http://127.0.0.1:8001/v1", engine.url))
        with serving(environment(home, TOKENTELL_CONFIG=config, **variables), home / "log") as up:
            up.engine, up.keys = engine, keys
            yield up


@pytest.fixture
def session(service, tmp_path):
    (pantry := tmp_path / "home/pantry").mkdir(parents=True)
    for n, text in SHELVES.items():
        (pantry / f"shelf{n}.txt").write_text(text)
    (pantry / "photo.png").write_bytes(image_bytes(64, 48))
    (pantry / "label.pdf").write_bytes(pdf_bytes(LABEL))
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    return Session(service, pantry.parent)


def assert_whole(session, *then):
    """The last turn has every step, and after them only `then`: each message's role and words that it has."""
    opening, history = session.turns[0]["messages"], session.turns[-1]["messages"]
    added = history[len(opening) :]
    roles = ["assistant", "tool"] * len(session.steps) + [role for role, _ in then]
    assert [message["role"] for message in added] == roles
    ids = set()
    for n, step in enumerate(session.steps, 1):
        said, result, *added = added
        assert (said.get("reasoning_content"), said["content"]) == (f"Thought {n}.", f"Step {n}.")
        (made,) = said["tool_calls"]
        assert (made["function"]["name"], json.loads(made["function"]["arguments"])) == step[:2]
        assert result["tool_call_id"] == made["id"]
        assert step.result in result["content"]
        ids.add(made["id"])
    assert len(ids) == len(session.steps), "a call id is used twice"
    for message, (_, words) in zip(added, then, strict=True):
        assert words in json.dumps(message["content"])


def assert_cached(session):
    """Each turn begins with the one before, and is billed so."""
    for before, after in itertools.pairwise(session.turns):
        assert after["messages"][: len(before["messages"])] == before["messages"]
        for field in "tools", "chat_template_kwargs", "cache_salt":
            assert after[field] == before[field]
    rows = session.usage()
    for n in range(1, len(session.turns)):
        # Once a user speaks, GLM's template drops the reasoning, and only the opening is as it was.
        kept = rows[0 if session.turns[n]["messages"][-1]["role"] == "user" else n - 1]
        assert rows[n]["cached_tokens"] >= kept["input_tokens"] // BLOCK * BLOCK
    assert rows[-1]["cached_tokens"] >= BLOCK


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_three_tool_steps(session, client):
    session.ask(client, [client.read(shelf) for shelf in SHELVES])
    assert_whole(session)
    assert_cached(session)
    assert len(set(session.session_ids)) == 1
    first, *later = (row["miss_cause"] for row in session.usage())
    assert first == "new_conversation"
    assert set(later) <= {None, "shorter_than_one_block"}


@pytest.mark.parametrize("name", ["claude-code", "codex", "opencode"])
def test_two_sessions_that_open_alike_are_told_apart_by_the_clients_hint(session, name):
    for _ in range(2):
        session.ask(CLIENTS[name], [])
    first, second = session.turns
    assert first["messages"] == second["messages"]
    assert len(set(session.session_ids)) == 2


CLAUDE_CODE_READS = [
    Step("Read", {"file_path": "photo.png"}, "cannot see"),
    Step("Read", {"file_path": "label.pdf"}, LABEL),
]
# Codex never sends a PDF. It refuses to view one, so a model has to use the shell.
CODEX_READS = [
    Step("view_image", {"path": "photo.png"}, "cannot see"),
    Step("view_image", {"path": "label.pdf"}, "unable to process image"),
    Step("exec_command", {"cmd": "pdftotext label.pdf -"}, LABEL),
]


@pytest.mark.parametrize(
    ("client", "steps", "resume"),
    [(CLAUDE_CODE, CLAUDE_CODE_READS, ["--continue"]), (CODEX, CODEX_READS, ["resume", "--last"])],
    ids=["claude-code", "codex"],
)
def test_a_session_outlives_an_image_and_a_pdf(session, client, steps, resume):
    session.ask(client, steps)
    assert ANSWER in session.run(client, *resume, "And the cellar?")
    assert_whole(session, ("assistant", ANSWER), ("user", "And the cellar?"))
    assert_cached(session)


def test_codex_attaches_an_image(session):
    session.ask(CODEX, [], "--image", "photo.png")
    assert "cannot see" in json.dumps(session.turns[0]["messages"][-1])


def test_codex_shows_the_reasoning(session):
    items = [json.loads(line).get("item", {}) for line in session.ask(CODEX, [], "--json").splitlines()]
    assert [item["text"] for item in items if item.get("type") == "reasoning"] == ["Thought 1."]


def test_codex_hears_from_a_sub_agent(session):
    task = {"task_name": "counter", "message": "Count the jars.", "fork_turns": "none"}
    steps = [
        Step("collaboration__spawn_agent", task, "counter"),
        Step("collaboration__wait_agent", {}, "Wait completed"),
    ]
    session.ask(CODEX, steps, "--enable", "multi_agent_v2")
    assert task["message"] in json.dumps(session.asides[0]["messages"])
    assert_whole(session, ("user", ASIDE))


def test_opencode_reaches_its_step_limit(session):
    limited = OPENCODE.but('"provider":', '"agent": {"build": {"steps": 2}}, "provider":')
    session.ask(limited, [OPENCODE.read(1)])
    assert_whole(session, ("assistant", "MAXIMUM STEPS REACHED"))
    assert_cached(session)
    assert not session.turns[-1].get("continue_final_message")


def test_claude_code_is_refused_a_web_search(session):
    steps = [
        Step("ToolSearch", {"query": "select:WebSearch"}, "WebSearch"),
        Step("WebSearch", {"query": "plum jam"}, "API Error: 400"),
    ]
    session.ask(CLAUDE_CODE, steps, "--allowed-tools", "WebSearch")
    assert session.asides == []
    assert_whole(session)


def test_the_javascript_sdks(session):
    assert session.run(Client("JavaScript SDKs")).splitlines() == [ASIDE] * 3
