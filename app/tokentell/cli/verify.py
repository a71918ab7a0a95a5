"""tokentell verify"""

import logging

import click

from tokentell.cli.output import json_option, print_json, print_table
from tokentell.models.catalogue import Catalogue
from tokentell.settings import load_settings


@click.command()
@click.argument("name", metavar="MODEL")
@json_option
def verify(name: str, as_json: bool) -> None:
    """Compare our counts with those of MODEL's engine, and check that it reports cached tokens."""
    from tokentell.engines.connection import engine_url  # the other commands start faster without the client
    from tokentell.gateway.verify import Verifier

    logging.getLogger("tokentell.engines").addHandler(logging.StreamHandler())  # to show an engine's faults
    model = Catalogue(load_settings(), brief=True).find(name)
    engine_url(model)
    findings = list(Verifier(model).findings())
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table(["CHECK", "OURS", "ENGINE", "RESULT"], ([*f[:3], f.problem or "ok"] for f in findings))
    if failed := sum(bool(finding.problem) for finding in findings):
        raise click.ClickException(f"{failed} of {len(findings)} checks failed")
