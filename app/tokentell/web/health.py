"""Probes from load balancers and coding agents. They need no key."""

from flask import Blueprint

from tokentell.conversation import Json

NAME = "health"


def blueprint() -> Blueprint:
    routes = Blueprint(NAME, __name__)

    @routes.get("/")
    @routes.get("/api/hello")
    @routes.get("/healthz")
    def health() -> Json:
        return {"status": "ok"}

    return routes
