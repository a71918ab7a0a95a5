"""Plugins with one fault each."""

import itertools
import json
from dataclasses import replace

from tokentell.plugin import Family, FastTokenizer, Model, Quirks, Renderer, Segment, Uncountable


class Sound(Renderer):
    quirks = Quirks(turn_start="<|im_start|>assistant")

    def render(self, conversation, options):
        tools = json.dumps([tool.definition for tool in conversation.tools])
        return [Segment(tools + "".join(map(self.turn, conversation.messages)) + "<|im_start|>assistant")]

    def turn(self, message):
        return f"<|im_start|>{message.role}\n{message.text}{list(map(self.call, message.calls))}"

    def call(self, call):
        return json.dumps(call.arguments)


class FirstPartOnly(Sound):
    def turn(self, message):
        return super().turn(replace(message, parts=message.parts[:1]))


class NoTools(Sound):
    def render(self, conversation, options):
        return super().render(replace(conversation, tools=()), options)


class WritesPaths(Sound):
    def turn(self, message):
        return super().turn(message) + message.path * (message.role == "system")


class Shuffles(Sound):
    directions = itertools.cycle([1, -1])

    def call(self, call):
        return json.dumps(dict(list(call.arguments.items())[:: next(self.directions)]))


class HoistsSystem(Sound):
    quirks = Quirks()

    def adapt(self, conversation):
        messages = sorted(conversation.messages, key=lambda message: message.role != "system")
        return replace(conversation, messages=tuple(messages))


class LooksAhead(Sound):
    def render(self, conversation, options):
        return [Segment("I" * len(conversation.messages) ** 2), *super().render(conversation, options)]


class NeedsDescriptions(Sound):
    def render(self, conversation, options):
        tools = tuple(replace(tool, description=tool.description.strip()) for tool in conversation.tools)
        return super().render(replace(conversation, tools=tools), options)


class RefusesItsOption(Sound):
    def render(self, conversation, options):
        if options.get("enable_thinking") is False:
            raise Uncountable("it always thinks")
        return super().render(conversation, options)


class Truncating(FastTokenizer):
    def cut(self, prompt):
        return [Segment(text[:4096], special) for text, special in prompt]


def family(renderer, tokenizer=FastTokenizer):
    class Own(Family):
        models = (Model("own", "own"),)

        def renderer(self, files):
            return renderer()

        def tokenizer(self, files):
            return files.shared(tokenizer, "tokenizer.json")

    return Own


class MisplacedQuirks(family(type("Plain", (Sound,), {"quirks": Renderer.quirks}))):
    quirks = Quirks(later_system=False)


class MisspeltSwitch(family(Sound)):
    models = (Model("own", "own", options={"think": (True, False)}),)

    def options(self, thinking):
        return {"thnk": thinking.is_on}


class GivesText(Sound):
    def render(self, conversation, options):
        return "text"
