"""Schemathesis: no input gets a 500, and every answer is as the OpenAPI document says."""

import shutil
import subprocess
import sys

from benchmarks.serving import serving
from gridhelm.registry.store import DEMO_REGISTRY, DEMO_SITE

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_get_documented_answers(tmp_path):
    registry = shutil.copytree(DEMO_REGISTRY / DEMO_SITE, tmp_path / "registry" / DEMO_SITE).parent
    with serving(tmp_path, registry=registry, deadline_s=60) as server:
        options = f"--checks {CHECKS} --phases examples,fuzzing --max-examples 5 --generation-deterministic"
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{server.url}/openapi.json",
            *options.split(),
        ]
        run = subprocess.run(
            [*command, "--suppress-health-check=all"], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stdout + run.stderr
        assert server.client.get("/decisions").json()["decisions"]
