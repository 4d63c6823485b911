"""The service against its own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

from harness import serving

TOOLS = Path(sys.executable).parent
KEY = "a-secret"
# The other checks expect any string to be taken as a filter or a model's name.
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
    "unsupported_method",
]

# In a query string, `item_id=true` is a list of one id, though Schemathesis made it as a flag in place of a list.
HOOKS = """
import schemathesis

@schemathesis.hook
def filter_failure(context, failure, case, response):
    return not (failure.code == "ST201" and case.method == "GET" and "was array, became boolean" in failure.message)
"""

USE_THE_CLIENT = """
import sys
from endcap_client import AuthenticatedClient
from endcap_client.api.read_key import recommend
from endcap_client.api.write_key import record_events
from endcap_client.models import NewEvent, NewEvents

client = AuthenticatedClient(sys.argv[1], sys.argv[2])
events = NewEvents([NewEvent("hit-0", user_id="u")])
print(record_events.sync(client=client, body=events).accepted)
reply = recommend.sync("u", client=client, k=2, model="popular", exclude=["hit-1", "hit-2"], fields=["title"])
print(*sorted(item.attributes["title"] for item in reply.items))
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr
    return done.stdout


def test_schemathesis_finds_no_server_error_and_no_departure(data_dir, tmp_path, monkeypatch):
    (tmp_path / "hooks.py").write_text(HOOKS)
    monkeypatch.setenv("SCHEMATHESIS_HOOKS", "hooks")
    with serving(data_dir, ENDCAP_ADMIN_KEY=KEY) as client:
        options = ["--checks", ",".join(CHECKS), "--phases", "examples,fuzzing", "--max-examples", 20, "--seed", 0]
        output = run(
            TOOLS / "schemathesis",
            "run",
            f"{client.base_url}/openapi.json",
            *options,
            "--suppress-health-check",
            "all",
            "-H",
            f"Authorization: Bearer {KEY}",
            cwd=tmp_path,
        )
    assert "passed" in output


def test_a_generated_client_works(data_dir, tmp_path):
    (tmp_path / "config.yml").write_text("post_hooks: []")
    with serving(data_dir, ENDCAP_ADMIN_KEY=KEY) as client:
        source = ["--url", f"{client.base_url}/openapi.json", "--config", "config.yml"]
        run(TOOLS / "openapi-python-client", "generate", *source, "--meta", "none", "--fail-on-warning", cwd=tmp_path)
        assert run(sys.executable, "-c", USE_THE_CLIENT, client.base_url, KEY, cwd=tmp_path) == "1\nhit-3 hit-4\n"
