"""The page at /. It holds no data, so it needs no key; the calls that it makes do."""

from flask import Blueprint, Response

NAME = "page"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def blueprint() -> Blueprint:
    routes = Blueprint(NAME, __name__, static_folder="static")

    @routes.get("/")
    def page() -> Response:
        return routes.send_static_file("index.html")

    @routes.after_request
    def restrict(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = _POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return routes
