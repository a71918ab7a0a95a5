"""What must hold of every model."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from tokentell.conversation import Json
from tokentell.errors import InvalidRequest, ModelUnavailable, Uncountable
from tokentell.formats.body import SMALLEST_SPLIT, Body
from tokentell.options import Thinking
from tokentell.plugin import Family, Renderer
from tokentell.prompts.breakdown import breakdown
from tokentell.prompts.cache import PrefixCache
from tokentell.prompts.preparer import Preparer
from tokentell.prompts.text import count_text, count_texts
from tokentell.testing import samples
from tokentell.testing.samples import ANSWER, ARGUMENTS, QUESTION, TOOLS, say, tool_loop
from tokentell.testing.trial import CheckFailed, Trial, require, require_same

_PURE = "Make the prompt depend on nothing but the conversation's content and the options."


def no_text_is_lost(trial: Trial) -> None:
    def lost(request: Json) -> str:
        prompt, texts = trial.prompt(request), re.findall(r"Qx[-_]\w+", json.dumps(request))
        return "" if prompt is None else ", ".join(text for text in texts if text not in prompt)

    left_out = trial.model.renderer.quirks.left_out  # callers are told of these
    require(
        trial.model.family.quirks is None or trial.model.renderer.quirks is not Renderer.quirks,
        "Family.quirks has no effect on a renderer in code. Set `quirks` on the renderer's class.",
    )
    cases = samples.WITHOUT_TOOLS | ({} if "calls" in left_out else samples.WITH_TOOLS) | samples.STRAY
    for quirk, (what, messages) in cases.items():
        missing = lost({"messages": messages})
        require(
            not missing, f"Of {what}, the prompt lacks {missing}. Write it, or set Quirks({quirk}=False)."
        )
    missing = "" if "tools" in left_out else lost({"messages": [QUESTION], "tools": TOOLS})
    require(
        not missing,
        f"The prompt lacks a tool's {missing}. Write conversation.tools, or set Quirks(tools=False).",
    )
    short, long = (count_text(trial.model, "Seven jars, " * times) for times in (100, 10_000))
    require(long > 50 * short > 0, "A long text counts too little. Switch the tokenizer's truncation off.")


def the_three_formats_agree(trial: Trial) -> None:
    prompts = {name: trial.prompt(body, name) for name, body in samples.ONE_REQUEST_THREE_WAYS.items()}
    for name, prompt in prompts.items():
        require_same(
            prompts["chat"], prompt, f"One request differs as chat and as {name}", f"{_PURE} `path` is not."
        )


def argument_order_changes_nothing(trial: Trial) -> None:
    reordered = {"filter": {"kinds": ["jam", None], "size": 2}, "room": ARGUMENTS["room"]}
    first, second = (trial.prompt({"messages": [QUESTION, *tool_loop(a)]}) for a in (ARGUMENTS, reordered))
    require_same(
        first, second, "The same arguments in another order differ", f"{_PURE} Keep the keys as given."
    )


def a_later_system_message_leaves_the_earlier_prompt_alone(trial: Trial) -> None:
    for start in [QUESTION, ANSWER], [say("system", "Rules"), QUESTION, ANSWER]:
        plain, reminded = (
            trial.prompt({"messages": [*start, *more, QUESTION]}) for more in ([], [say("system", "a")])
        )
        if plain and reminded:
            require_same(
                plain.partition("Qx-answer")[0],
                reminded.partition("Qx-answer")[0],
                "A later system message changes the prompt before it, which loses the cache",
                "Write it in its place, or give the renderer Quirks(later_system=False).",
            )


def the_fast_path_equals_the_plain_one(trial: Trial) -> None:
    preparer = Preparer(trial.catalogue, PrefixCache(lifetime_seconds=3600))
    for request in (request for seed in range(4) for request in samples.growing(seed)):
        with suppress(Uncountable):
            plain = trial.prepare(request).tokens
            padded = Body("chat", trial.body(request) + b" " * SMALLEST_SPLIT)
            fast = preparer.count_body(trial.model, padded, key_id="")
            require(
                fast == plain,
                f"{len(request['messages'])} messages count {plain} whole, and {fast} with their "
                "start remembered. A turn's layout depends on others: mend `looks_ahead_for`, or "
                "take `turn_start` out of the quirks.",
            )
    texts = ["Seven jars", "", " 罐子\n", "Seven jars"]
    require(
        count_texts(trial.model, texts) == [count_text(trial.model, text) for text in texts],
        "Texts count differently together and apart. Make `Tokenizer.runs` give one run for each piece.",
    )


def hard_input_is_survived(trial: Trial) -> None:
    for name, request in samples.hard():
        try:
            breakdown(trial.prepare(request))
        except InvalidRequest:
            continue
        except (ModelUnavailable, KeyboardInterrupt):
            raise
        except BaseException as error:  # a panic in a tokenizer's Rust is no Exception
            raise CheckFailed(
                f"On {name} it raises {error!r:.200}. Handle that, or raise Uncountable."
            ) from error


def every_option_can_be_set(trial: Trial) -> None:
    model = trial.model
    listed = [{name: value} for name, values in (model.model.options or {}).items() for value in values or ()]
    switched = (Thinking("off"), Thinking("adaptive"), Thinking("on", "low"), Thinking("on", "max"))
    declared = [other.options for other in model.family.models]
    if declared and None not in declared and type(model.family).options is not Family.options:
        given = {name for thinking in switched for name in model.family.options(thinking)}
        unknown = given.difference(*filter(None, declared))
        require(not unknown, f"Family.options gives {unknown}, which is dropped. List it in Model.options.")
    for options in (*listed, *map(model.thinking_options, switched)):
        try:
            trial.prepare({"messages": [QUESTION]}, **options)
        except Uncountable as error:
            raise CheckFailed(
                f"It refuses {options} ({error}). Mend Model.options or Family.options."
            ) from error


PROPERTIES: dict[str, Callable[[Trial], None]] = {
    check.__name__.replace("_", " "): check
    for check in (
        no_text_is_lost,
        the_three_formats_agree,
        argument_order_changes_nothing,
        a_later_system_message_leaves_the_earlier_prompt_alone,
        the_fast_path_equals_the_plain_one,
        hard_input_is_survived,
        every_option_can_be_set,
    )
}
