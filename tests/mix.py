"""A key's traffic: conversations and sub-agents that interleave, with causes of cache misses planted."""

import copy
import random
from collections import Counter
from typing import NamedTuple

from support import call, calling, function, image_bytes, image_part, result, say, text_parts

WORDS = ["jar", "jam", "plum", "pear", "shelf", "lid", "salt", "rice", "tea", "oil", "tin", "box"]
MINUTES_A_ROUND = 10
# What a turn does to its conversation, and the cause that its row should have.
PLANTS = {
    "nothing": None,
    "another try": None,
    "a side question": None,
    "a clock": "system_changed",
    "a new rule": "system_changed",
    "a tool added": "tools_changed",
    "tools reordered": "tools_changed",
    "the task edited": "messages_changed",
    "a result cleared": "messages_changed",
    "the last result cut": "messages_changed",
    "a trimmed start": "messages_changed",
    "compacted": "messages_changed",
    "an image": "image_changed",
    "thinking": "reasoning_effort_changed",
    "a model": "model_changed",
    "a pause": "expired",
    "a cold engine": "engine_missed",
}
ALWAYS = ("nothing", "a clock", "a cold engine")


class Step(NamedTuple):
    minute: int
    plant: str
    cause: str | None
    request: dict


def prose(dice, words):
    return " ".join(dice.choices(WORDS, k=words))


class Conversation:
    """Each turn is over a block long, so that every plant loses some."""

    def __init__(self, dice, models, system, tools):
        self.dice, self.models, self.calls, self.resumes_at = dice, list(models), 0, 0
        self.rules, self.minute, self.has_clock = system, 0, dice.random() < 0.2
        task = [image_part(image_bytes(9, 9)), *text_parts(prose(dice, 1700))]
        # As with Codex, every conversation's first message is the same.
        self.chat = {"messages": [self.system(), say("user", "We are in the pantry."), say("user", task)]}
        self.chat["tools"] = list(tools)

    def system(self):
        return say("system", f"It is {9 + self.minute // 60}:{self.minute % 60:02}. {self.rules}")

    def request(self):
        return copy.deepcopy(self.chat) | {"model": self.models[0]}

    def turn(self, plant):
        messages, dice = self.chat["messages"], self.dice
        match plant:
            case "another try":
                return self.request()
            case "a side question":
                (aside := self.request())["messages"] += say("assistant", "Done."), say("user", "Go on.")
                return aside
            case "a clock":
                self.minute += 1 + dice.randrange(99)
                messages[0] = self.system()
            case "a new rule":
                self.rules = f"{prose(dice, 200)} {self.rules}"
                messages[0] = self.system()
            case "a tool added":
                self.chat["tools"].insert(0, function(f"t{dice.random()}".replace(".", "")))
            case "tools reordered":
                self.chat["tools"].reverse()
            case "the task edited":
                messages[1] = say("user", prose(dice, 9))
            case "a result cleared":
                messages[-3] = messages[-3] | {"content": "[cleared]"}
            case "the last result cut":
                messages[-1] = messages[-1] | {"content": prose(dice, 1700)}
            case "a trimmed start":
                del messages[3:5]
            case "compacted":
                messages[1:-2] = say("user", prose(dice, 50)), say("user", text_parts(prose(dice, 1700)))
            case "an image":
                messages[2]["content"][0] = image_part(image_bytes(10 + self.calls, 9))
            case "thinking":
                self.chat["reasoning_effort"] = None if self.chat.get("reasoning_effort") else "none"
            case "a model":
                self.models.append(self.models.pop(0))
        self.calls += 1
        name = f"c{self.calls}"
        messages += (
            calling(call(name, arguments=f'{{"shelf": {self.calls}}}')),
            result(name, prose(dice, 1700)),
        )
        return self.request()

    def can_take(self, plant):
        messages = self.chat["messages"]
        if plant == "an image":
            return messages[2]["content"][0]["type"] == "image_url"
        needed = {"a result cleared": 7, "a trimmed start": 7, "compacted": 7, "the last result cut": 5}
        return len(messages) >= needed.get(plant, 0)


def traffic(seed, models, plants=tuple(PLANTS), conversations=20, rounds=12):
    """Each plant happens to the conversation for good, so its next turn is a full hit again."""
    dice = random.Random(seed)
    agents = [(prose(dice, 3400), [function(f"{name}{n}") for name in "fgh"]) for n in range(3)]
    examples = [say("system", prose(dice, 1700)), say("user", "plum"), say("assistant", "fruit")]
    waiting, running = [Conversation(dice, models, *dice.choice(agents)) for _ in range(conversations)], []
    for minute in range(0, rounds * MINUTES_A_ROUND, MINUTES_A_ROUND):
        steps = []
        for own in (own for own in running if own.resumes_at <= minute):
            plant = (
                "a pause"
                if own.resumes_at
                else dice.choice([p for p in plants if own.can_take(p)] + [*ALWAYS])
            )
            if plant == "a pause" and not own.resumes_at:
                own.resumes_at = minute + 6 * MINUTES_A_ROUND
                continue
            if own.has_clock and plant == "nothing":
                plant = "a clock"
            own.resumes_at = 0
            steps.append(Step(minute, plant, PLANTS[plant], own.turn(plant)))
        started, waiting = waiting[:10], waiting[10:]
        running += started
        sub_agents = [Conversation(dice, models, *dice.choice(agents)) for _ in range(2)]
        steps += [Step(minute, "a start", "new_conversation", own.request()) for own in started + sub_agents]
        question = {"model": models[0], "messages": [*examples, say("user", prose(dice, 3400))]}
        steps.append(Step(minute, "a question after examples", "new_conversation", question))
        dice.shuffle(steps)
        yield from steps
        yield from (Step(minute, "a sub-agent's turn", None, own.turn("nothing")) for own in sub_agents)


def wrongly_named(steps, causes):
    return Counter(
        (step.plant, cause) for step, cause in zip(steps, causes, strict=True) if step.cause != cause
    )
