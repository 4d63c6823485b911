"""The Dockerfile's commands, as plain processes."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness import environment, eventually, free_port, require

DOCKERFILE = (Path(__file__).parents[2] / "Dockerfile").read_text()
AS_FIRST_PROCESS = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]


def command_after(instruction):
    return json.loads(re.search(rf"^{instruction}.*?(\[.*?\])$", DOCKERFILE, re.MULTILINE | re.DOTALL)[1])


def test_the_health_check_asks_the_service_and_never_a_proxy(shared_client):
    def check(port, proxy_port):
        variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin", "ENDCAP_PORT": str(port)}
        variables["http_proxy"] = f"http://127.0.0.1:{proxy_port}"
        return subprocess.run(command_after("HEALTHCHECK"), env=variables, capture_output=True).returncode

    assert check(shared_client.base_url.port, proxy_port=free_port()) == 0
    assert check(free_port(), proxy_port=shared_client.base_url.port) == 1


def test_a_command_that_handles_no_signal_still_stops_as_a_containers_first_process(tmp_path):
    require("tini")
    if subprocess.run([*AS_FIRST_PROCESS, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no PID namespace")
    stub = tmp_path / "endcap"
    stub.write_text("#!/bin/sh\ntouch started\nexec sleep 100")
    stub.chmod(0o700)
    variables = environment()
    variables["PATH"] = f"{tmp_path}:{variables['PATH']}"
    with subprocess.Popen([*AS_FIRST_PROCESS, *command_after("ENTRYPOINT")], cwd=tmp_path, env=variables) as container:
        try:
            eventually((tmp_path / "started").exists)
            (first_process,) = psutil.Process(container.pid).children()
            first_process.terminate()
            assert container.wait(30) == 128 + signal.SIGTERM
        finally:
            container.kill()
