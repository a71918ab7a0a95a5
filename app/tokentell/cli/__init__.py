"""The `tokentell` command."""

from typing import Any

import click

from tokentell.cli.copy_to_postgresql import copy_to_postgresql
from tokentell.cli.count import count
from tokentell.cli.inspect import diff, inspect
from tokentell.cli.keys import keys
from tokentell.cli.models import models
from tokentell.cli.plugins import plugins
from tokentell.cli.serve import serve
from tokentell.cli.sizing import fit, split
from tokentell.cli.usage import usage
from tokentell.cli.verify import verify
from tokentell.errors import InvalidField, TokentellError, UnknownKey, UnknownModel


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except UnknownModel as error:
            raise click.ClickException(
                f"{error} (`tokentell models` lists the ids; a count also takes owner/name or a folder)"
            ) from None
        except InvalidField as error:
            raise click.ClickException(
                f"{error}\nCheck --format, and that a model is named there or by --model."
            ) from None
        except UnknownKey as error:
            raise click.ClickException(f"{error}; `tokentell keys list` shows them") from None
        except TokentellError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[
        serve,
        count,
        fit,
        split,
        inspect,
        diff,
        models,
        plugins,
        keys,
        usage,
        verify,
        copy_to_postgresql,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tokentell")
def main() -> None:
    """Exact token counts for open-weight models.

    Settings come from the TOML file that TOKENTELL_CONFIG names, and from TOKENTELL_DATA_DIR,
    TOKENTELL_DATABASE_URL, TOKENTELL_MODELS_DIR, TOKENTELL_API_KEYS, TOKENTELL_ADMIN_KEY and
    TOKENTELL_METRICS_TOKEN.
    """
