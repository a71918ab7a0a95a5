"""Whether each model's engine answers now."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from tokentell.engines.connection import EngineConnection
from tokentell.models.served import ServedModel

_SECONDS = 2


def engine_faults(models: Iterable[ServedModel]) -> dict[str, str | None]:
    """For each model that has an engine, why that engine is down, or None if it is up."""
    served = [model for model in models if model.settings.engine_url]
    with ThreadPoolExecutor(16) as pool:
        return dict(zip((model.id for model in served), pool.map(_fault, served), strict=True))


def _fault(model: ServedModel) -> str | None:
    """It asks for the list of models, which engines, routers and providers all give."""
    try:
        with EngineConnection(model, _SECONDS).request("GET", "models") as response:
            status = response.status
    except OSError as error:
        return str(error)
    except HTTPException:
        return "its answer is not HTTP"
    hint = "; check engine_url and engine_key" if status < 500 else ""
    return None if status == 200 else f"it answers {status}{hint}"
