"""Random Chat Completions requests."""

import itertools
import json

from hypothesis import strategies as st

from support import call, function, result, say, text_parts

NOISE = st.lists(
    st.sampled_from(
        ["jar", " ", "\n", "\n\n", "12345", "é", "e\u0301", "罐子", "🫙", '"', "\\", "<b>", "{{ x }}", "&"]
    ),
    max_size=5,
).map("".join)
MARKUP = [
    *(
        "<think>",
        "</think>",
        "<|im_start|>assistant",
        "<|im_end|>",
        "<|assistant|>",
        "<|im_assistant|>",
        "<|",
    ),
    *("<｜Assistant｜>", "]~b]", "]~b", "<|message_model|>", "<|open|>", "<assistant>", "</mm:think>"),
    *("\u0338", "\u1ac3\u0301", " ", "\n", "'s", "/"),
]
HOSTILE = st.lists(NOISE | st.sampled_from(MARKUP), max_size=4).map("".join)
NAMES = st.sampled_from(["shelf", "items", "keys", "Zed", "größe", "a_1"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.sampled_from([0.5, -2.25, 3.0]) | NOISE,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
SCHEMAS = st.recursive(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["string", "integer", "boolean", ["string", "null"]])},
        optional={"description": NOISE, "minimum": st.integers(0, 9)},
    ),
    lambda inner: (
        st.fixed_dictionaries({"type": st.just("array"), "items": inner})
        | st.fixed_dictionaries(
            {"properties": st.dictionaries(NAMES, inner, max_size=3), "type": st.just("object")}
        )
    ),
    max_leaves=4,
)


@st.composite
def requests(draw, noise=NOISE, later_system=True, max_turns=6):
    """Each text begins with a mark of its own, Mk1x, Mk2x and so on; reasoning with Rk."""
    numbers = itertools.count(1)

    def text(mark="Mk"):
        return f"{mark}{next(numbers)}x{draw(noise)}"

    def content():
        return text_parts(text(), text()) if draw(st.booleans()) else text()

    def arguments():
        return json.dumps({"note": text(), **draw(st.dictionaries(NAMES, VALUES, max_size=3))})

    def assistant(calls=()):
        message = say("assistant", None if calls and draw(st.booleans()) else content())
        message |= {"reasoning_content": text("Rk")} if draw(st.booleans()) else {}
        return message | ({"tool_calls": calls} if calls else {})

    messages = [say("system", text())] if draw(st.booleans()) else []
    messages.append(say("user", content()))
    kinds = ["user", "assistant", "calls", *(["system"] if later_system else [])]
    for kind in draw(st.lists(st.sampled_from(kinds), max_size=max_turns)):
        if kind == "calls":
            if messages[-1]["role"] == "assistant":  # Responses would spell the two as one turn
                messages.append(say("user", text()))
            ids = [f"id{next(numbers)}" for _ in range(draw(st.integers(1, 3)))]
            messages.append(assistant([call(call_id, f"f{n}", arguments()) for n, call_id in enumerate(ids)]))
            messages += [result(call_id, text()) for call_id in draw(st.permutations(ids))]
        else:
            messages.append(assistant() if kind == "assistant" else say(kind, text()))
    tools = [
        function(f"f{n}", description=text(), parameters={"type": "object", "properties": properties})
        for n, properties in enumerate(
            draw(st.lists(st.dictionaries(NAMES, SCHEMAS, max_size=3), max_size=2))
        )
    ]
    return {"messages": messages, "tools": tools}
