"""One sequence of events, written in each wire format."""

from tokentell.formats.replies.chat import ChatReply
from tokentell.formats.replies.messages import MessagesReply
from tokentell.formats.replies.reply import Reply
from tokentell.formats.replies.responses import ResponsesReply

REPLIES: dict[str, type[Reply]] = {"chat": ChatReply, "messages": MessagesReply, "responses": ResponsesReply}
