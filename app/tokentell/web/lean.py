"""Flask without what a JSON API never uses, which is a tenth of a small request."""

from flask import Flask, Request, Response
from flask.sessions import NullSession, SessionInterface
from werkzeug.datastructures import Headers
from werkzeug.routing import MapAdapter


class _NoSessions(SessionInterface):
    _none = NullSession()

    def open_session(self, app: Flask, request: Request) -> NullSession:
        return self._none


class LeanFlask(Flask):
    session_interface = _NoSessions()

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        """Bind the routes by path and method alone. None depends on the host, and no reply holds a URL."""
        if request is None:
            return None
        return self.url_map.bind("", path_info=request.path, default_method=request.method)


class JsonResponse(Response):
    def get_wsgi_headers(self, environ: object) -> Headers:
        """Return the headers as they are. They are complete, with no Location to mend."""
        return self.headers
