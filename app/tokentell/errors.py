"""What can go wrong, in words fit for the person who has to mend it."""


class TokentellError(Exception):
    """The root of every error that tokentell raises on purpose."""


class SettingsError(TokentellError):
    """The operator's configuration is wrong."""


class InvalidRequest(TokentellError):
    """The caller has to change the request."""


class MalformedJson(InvalidRequest):
    """The body is not JSON, or nests too deep."""


class InvalidField(InvalidRequest):
    """A field is missing or has the wrong type."""


class UnknownToken(InvalidRequest):
    def __init__(self, token: int) -> None:
        super().__init__(f"{token} is not the id of a token of this model")


class TooLarge(InvalidRequest):
    """The request is past a stated limit of size."""


class OverLimit(TooLarge):
    """The request holds too many of something, or would make too long a prompt."""


class Uncountable(InvalidRequest):
    """The request holds something that has no exact count."""


class Unreadable(Uncountable):
    """An image or a document is damaged, or in a form that is not read."""


class Withheld(Unreadable):
    """A document is sound, but is locked or past a limit. A model can pass that reason on."""


class UnknownModel(InvalidRequest):
    def __init__(self, name: str) -> None:
        super().__init__(f"unknown model: {name}")
        self.name = name


class ModelNotAllowed(InvalidRequest):
    """The model is served, but the key's policy leaves it out."""


class KeyExpired(TokentellError):
    """The key is past its expiry."""


class UnknownKey(InvalidRequest):
    """No stored key has that id or name."""


class Conflict(InvalidRequest):
    """What is asked for a key does not go with what is stored."""


class NotStored(InvalidRequest):
    """A response is not among those that are stored for this key. Clients match OpenAI's words for that."""

    subject = "Response"

    def __init__(self, stored_id: str, cause: str = "") -> None:
        cause = cause or "It has expired, was deleted, was made with another key, or was never stored."
        super().__init__(f"{self.subject} with id '{stored_id[:100]}' not found. {cause}")


class PreviousResponseNotFound(NotStored):
    subject = "Previous response"


class ItemNotFound(NotStored):
    subject = "Item"


class ModelUnavailable(TokentellError):
    """A model's files cannot be loaded now. The message gives the cause and the remedy."""


class NotDownloaded(ModelUnavailable):
    """A file is only on the hub, and downloading was not asked for."""


class TextOnly(ModelUnavailable, Uncountable):
    """A model counts text, but has no exact prompt. Callers are told why, unlike other faults of loading."""


class DatabaseUnavailable(TokentellError):
    """The database cannot be opened, read or written now."""


class CannotPay(TokentellError):
    """The key's balance, or what is left of its budget, does not cover the call."""


class RateLimited(TokentellError):
    """The key has to wait, for its rate limit or its other calls' holds. The same call can succeed later."""

    def __init__(self, message: str, retry_seconds: int) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class Overloaded(TokentellError):
    """Other keys' requests leave no room for this one. The same call can succeed later."""


class Unsupported(InvalidRequest):
    """The request asks for something that is not offered, and ignoring it would make the answer wrong."""


class PromptTooLong(InvalidRequest):
    def __init__(self, tokens: int, maximum: int) -> None:
        # Coding agents match these words.
        super().__init__(f"prompt is too long: {tokens} tokens > {maximum} maximum")


class CannotFit(InvalidRequest):
    """What is never dropped from a request is by itself over the budget."""

    def __init__(self, tokens: int, maximum: int) -> None:
        super().__init__(
            f"the request cannot fit in {maximum} tokens: its system text, tools, newest user message and "
            f"last turn are never dropped, and take {tokens}"
        )
        self.tokens = tokens


class EngineError(TokentellError):
    """The engine failed, or answered something that is not a reply."""


class EngineUnavailable(EngineError):
    """The engine cannot be reached now."""


class EngineTimeout(EngineError):
    """The engine was silent for too long."""


class EngineRefusal(EngineError):
    """The engine found fault with the request, or asks the caller to wait."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the engine refused the request: {message}")
        self.status = status


class CallerGone(TokentellError):
    """The caller hung up."""
