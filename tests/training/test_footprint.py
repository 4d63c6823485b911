"""A real training and a real server report to no one, and import no more than they need."""

import os
import socket
import subprocess
import sys

import pytest

import shop
from harness import ENDCAP, Client, free_port, running, write_csv


@pytest.fixture(scope="module")
def listener():
    """Stands in for every proxy and telemetry collector. A connection to it waits in its backlog."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def variables(home, listener):
    """Next to nothing is inherited, since ONNX Runtime keeps quiet where a variable such as CI is set."""
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
        **dict.fromkeys(["HOME", "TMPDIR"], str(home)),
        **dict.fromkeys(["http_proxy", "https_proxy", "OTEL_EXPORTER_OTLP_ENDPOINT"], address),
        "FASTAPI_OTEL_AUTO_CONFIGURE": "true",
        "OMP_NUM_THREADS": "1",
    }


@pytest.fixture(scope="module")
def training(variables, tmp_path_factory):
    """The folder of a small training, and the modules that it imported."""
    folder = tmp_path_factory.mktemp("shop")
    events = write_csv(folder / "events.csv", shop.events()[:1200])
    train = ["train", events, "--dir", folder, "--models", "autoencoder,neighbours,spectral,ex3", "--budget", "5s"]
    command = [sys.executable, "-X", "importtime", "-m", "endcap_cli", *train]
    done = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=folder, timeout=300)
    assert done.returncode == 0, done.stderr[-2000:]
    return folder, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_training_and_serving_queue_and_send_nothing(training, variables, home, listener):
    folder, modules = training
    assert {"onnxruntime", "onnxscript", "duckdb"} <= modules
    port = free_port()
    with (
        running([ENDCAP, "serve", "--dir", folder, "--port", port], port, env=variables, cwd=folder) as server,
        Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        assert client.items("/recommend/camping3", model="autoencoder")
        client.refusal(404, "GET", "/items/nope")
        server.terminate()  # so that whatever is queued is flushed
        server.wait(60)
    assert [path for path in home.rglob("*") if path.is_file()] == []
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_small_training_never_imports_faiss(training):
    """On macOS, FAISS and torch in one process can crash it."""
    _, modules = training
    assert "torch" in modules
    assert "faiss" not in modules


@pytest.mark.parametrize("given", [{}, {"ORT_DISABLE_TELEMETRY": "0"}], ids=["unset", "set"])
def test_switching_telemetry_off_leaves_the_environment_as_it_was(variables, home, given):
    script = "import os; before = dict(os.environ); import endcap.onnx_runtime; assert os.environ == before"
    subprocess.run([sys.executable, "-c", script], env=variables | given, check=True, timeout=60)
    assert not list(home.rglob("*onnxruntime*"))
