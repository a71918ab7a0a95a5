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


class TooLarge(InvalidRequest):
    """The request is past a stated limit of size."""


class Uncountable(InvalidRequest):
    """The request holds something that has no exact count."""


class UnknownModel(InvalidRequest):
    def __init__(self, name: str) -> None:
        super().__init__(f"unknown model: {name}")


class ModelUnavailable(TokentellError):
    """A model's files cannot be loaded now. The message gives the cause and the remedy."""


class DatabaseUnavailable(TokentellError):
    """The database cannot be opened, read or written now."""
