"""transformers behind Flask and a threaded gunicorn. It runs in its own environment."""

import json
import os

from flask import Flask, request
from transformers import PreTrainedTokenizerFast

app = Flask(__name__)
tokenizer = PreTrainedTokenizerFast.from_pretrained(os.environ["MODEL_FOLDER"])


@app.post("/")
def count() -> dict[str, int]:
    body = json.loads(request.get_data())
    for message in body["messages"]:
        for call in message.get("tool_calls", ()):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    prompt = tokenizer.apply_chat_template(body["messages"], tools=body["tools"], add_generation_prompt=True)
    return {"tokens": len(prompt["input_ids"])}
