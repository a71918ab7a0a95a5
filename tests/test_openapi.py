"""The OpenAPI document, held to the running service by schemathesis."""

import re
import subprocess

import pytest

from fleet import fleet_of
from processes import BIN
from support import ADMIN_KEY, DEEPSEEK, SMOL

# A part that is only outlined can be valid by the document and still get a 400 or a 422.
CHECKS = ["--checks=all", "--exclude-checks=positive_data_acceptance"]


@pytest.mark.parametrize("overrides", [{"admin_key": ADMIN_KEY}])
def test_every_route_is_in_the_document(client):
    rules = {
        re.sub(r"<(?:\w+:)?(.*)>", r"{\1}", rule.rule) for rule in client.application.url_map.iter_rules()
    }
    documented = set(client.get("/openapi.json").json["paths"])
    assert rules ^ documented == {"/", "/api/hello", "/openapi.json", "/metrics", "/static/{filename}"}


@pytest.mark.parametrize("is_admin", [False, True])
def test_the_service_does_what_the_document_says(tmp_path, deepseek_dir, engine, is_admin):
    with fleet_of(1, tmp_path, deepseek_dir, engine) as fleet:
        url, key = fleet.instances[0].url, fleet.accounts.keys.create("", 10**12, requests_per_minute=10**6)
        document = fleet.http.get(f"{url}/openapi.json").text
        # With any other name, few requests would get past the unknown model.
        (tmp_path / "openapi.json").write_text(document.replace(SMOL, DEEPSEEK))
        (tmp_path / "schemathesis.toml").write_text(
            f'[dictionaries.models]\nvalues = ["{DEEPSEEK}"]\n'
            "[checks.negative_data_rejection]\nexpected-statuses = [400, 401, 404, 405, 413, 415, 422]\n"
            '[parameters]\n"body.model" = { dictionary = "models", probability = 0.9 }\n'
        )
        command = [
            BIN / "schemathesis",
            "run",
            "openapi.json",
            f"--url={url}",
        ]
        if is_admin:
            command += [f"--header=Authorization: Bearer {ADMIN_KEY}", "--include-path-regex=^/admin"]
        else:
            command += [f"--header=x-api-key: {key}", f"--header=Authorization: Bearer {key}"]
            command += ["--exclude-path-regex=^/(admin|metrics)"]
        command += ["--generation-deterministic", "--max-examples=25", *CHECKS]
        outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        assert len(fleet.accounts.keys.records() if is_admin else engine.requests) > 5
