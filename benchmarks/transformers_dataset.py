"""Prints transformers' count of a JSON Lines file. It runs in its own environment.

Conversations go in batches, which is its fastest way, since it then encodes on every core.
"""

import json
import sys
from itertools import islice
from pathlib import Path

from transformers import PreTrainedTokenizerFast

tokenizer, tokens = PreTrainedTokenizerFast.from_pretrained(sys.argv[1]), 0
with Path(sys.argv[2]).open() as lines:
    while batch := [json.loads(line)["messages"] for line in islice(lines, 500)]:
        tokens += sum(map(len, tokenizer.apply_chat_template(batch, return_dict=False)))
print(tokens)
