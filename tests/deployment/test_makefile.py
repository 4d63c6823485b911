"""How the Makefile installs, in a copy of it."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import free_port, require

MAKEFILE = Path(__file__).parents[2] / "Makefile"
# It tells its version, and makes an environment of itself and the stub of pip.
PYTHON = """#!/bin/sh
[ "$1" = -c ] && exec echo {version}
[ "$3" = --clear ] && rm -r .venv
mkdir -p .venv/bin && touch .venv/pyvenv.cfg && cp "$0" .venv/bin/python && cp pip .venv/bin
"""
RECORDING_PIP = '#!/bin/sh\necho "$@" >> .venv/calls'
# The real pip, for torch alone, which it puts in ./site.
REAL_PIP = f"""{RECORDING_PIP}
case "$*" in *torch) exec {sys.executable} -m pip "$@" --target site --no-cache-dir --disable-pip-version-check;; esac
"""


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o700)


@pytest.fixture
def make(tmp_path):
    require("make")
    shutil.copy(MAKEFILE, tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "constraints.txt").write_text("torch==2.13.0\n")
    write_script(tmp_path / "pip", RECORDING_PIP)
    for version in ("3.10", "3.11", "3.14", "3.15"):
        write_script(tmp_path / f"python{version}", PYTHON.format(version=version))

    def run(*arguments, python3="3.11", system="Linux", index="http://127.0.0.1:1"):
        write_script(tmp_path / "python3", PYTHON.format(version=python3))
        write_script(tmp_path / "uname", f"#!/bin/sh\necho {system}")
        variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PIP_CONFIG_FILE": os.devnull}
        command = ["make", ".venv/.demo", f"TORCH_INDEX={index}", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=100)

    return run


def version_of_environment(folder):
    return subprocess.check_output([folder / ".venv/bin/python", "-c"], text=True).strip()


def pip_calls(folder):
    return (folder / ".venv/calls").read_text().splitlines()


@pytest.mark.parametrize(("python", "found"), [("python3.10", "3.10"), ("python3.15", "3.15"), ("no-such", "missing")])
def test_an_unsupported_python_is_named_before_anything_is_made(make, tmp_path, python, found):
    done = make(f"PYTHON={python}")
    assert done.returncode != 0
    assert f"Python 3.11 to 3.14, but {python} is {found}" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_an_environment_is_kept_unless_its_python_is_unsupported_or_another_is_asked_for(make, tmp_path):
    assert make().returncode == 0
    write_script(tmp_path / ".venv/bin/python", PYTHON.format(version="3.15"))
    assert make().returncode == 0
    assert (version_of_environment(tmp_path), len(pip_calls(tmp_path))) == ("3.11", 2)

    assert make("PYTHON=python3.14").returncode == 0
    assert (version_of_environment(tmp_path), len(pip_calls(tmp_path))) == ("3.14", 2)
    for python3 in ("3.11", "3.15"):
        assert "up to date" in make(python3=python3).stdout


def test_a_mac_takes_torch_from_pypi_whose_build_for_it_has_no_cuda(make, tmp_path):
    make(system="Darwin")
    assert pip_calls(tmp_path) == ["install --constraint constraints.txt --editable .[demo]"]


def test_linux_takes_the_cpu_build_from_the_index(make, tmp_path):
    write_script(tmp_path / "pip", REAL_PIP)
    (tmp_path / "index/torch").mkdir(parents=True)
    for version in ("2.13.0+cpu", "2.14.0+cpu"):
        with zipfile.ZipFile(tmp_path / f"index/torch/torch-{version}-py3-none-any.whl", "w") as wheel:
            info = f"torch-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as index:
        threading.Thread(target=index.serve_forever).start()
        try:
            done = make(index=f"http://127.0.0.1:{index.server_port}/index")
        finally:
            index.shutdown()
    assert [path.name for path in tmp_path.glob("site/*")] == ["torch-2.13.0+cpu.dist-info"], done.stderr
    assert pip_calls(tmp_path)[-1].endswith(".[demo]")


def test_an_index_out_of_reach_leaves_torch_to_pypi(make, tmp_path):
    write_script(tmp_path / "pip", REAL_PIP)
    done = make(index=f"http://127.0.0.1:{free_port()}")
    assert done.returncode == 0
    assert any(line.startswith("Taking torch from PyPI") for line in done.stdout.splitlines())
    assert pip_calls(tmp_path)[-1].endswith(".[demo]")
