"""GET /metrics. It has a token of its own: behind nginx every caller looks local."""

import hmac

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from werkzeug.exceptions import Unauthorized

from tokentell.engines.health import engine_faults
from tokentell.metrics import Metrics
from tokentell.models.catalogue import Catalogue
from tokentell.web.auth import bearer_token

NAME = "metrics"


def blueprint(metrics: Metrics, catalogue: Catalogue, token: str) -> Blueprint:
    routes = Blueprint(NAME, __name__)

    @routes.get("/metrics")
    def scrape() -> Response:
        if not hmac.compare_digest(bearer_token().encode("latin-1"), token.encode()):
            raise Unauthorized("send the metrics token as `Authorization: Bearer TOKEN`")
        up = {model_id: not fault for model_id, fault in engine_faults(catalogue.with_closed).items()}
        return Response(metrics.text(up), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes
