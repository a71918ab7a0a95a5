"""What to do about each cause of a cache miss."""

ADVICE = {
    "system_changed": "Keep the system text the same, and move a clock or the like to the newest message.",
    "tools_changed": "Send the same tools, in the same order, on every turn.",
    "messages_changed": "Only add to the history. Edit or trim it seldom, and then by a lot.",
    "image_changed": "Send earlier images again unchanged.",
    "reasoning_dropped": "Set the template's option that keeps earlier reasoning, if it has one.",
    "reasoning_effort_changed": "Keep one thinking setting through a conversation.",
    "tool_choice_changed": "Keep one tool_choice through a conversation.",
    "response_format_changed": "Keep one response format through a conversation.",
    "model_changed": "Keep one model through a conversation, since each has a cache of its own.",
    "framing_changed": "Run `tokentell diff` on two turns to see what the template writes anew.",
    "shorter_than_one_block": "Nothing is lost. A lower cache_block_tokens would cache shorter prompts.",
    "new_conversation": "Nothing is lost. Conversations that begin with the same text share its cache.",
    "expired": "Raise cache_seconds or cache_blocks, if the engine keeps a prompt through such a pause.",
    "engine_missed": "Check that the engine has room to cache, reports its hits, and has a sticky router.",
}
