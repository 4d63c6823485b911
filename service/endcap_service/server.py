"""Runs the workers under uvicorn."""

import os
import signal
import sys
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp

from endcap.errors import InputError
from endcap.release.checksums import verify
from endcap.release.repository import open_repository
from endcap.stores import check_store
from endcap_service import logs
from endcap_service.access import LOOPBACK, read_keys
from endcap_service.connection_limits import LimitedProtocol
from endcap_service.settings import Settings

HANDOVER = "ENDCAP_WORKER_SETTINGS"  # uvicorn starts a worker from an import path alone


def worker() -> ASGIApp:
    # Imported here, because prometheus-client looks for its folder as it is imported.
    from endcap_service.app import create_app

    return create_app(Settings.model_validate_json(os.environ[HANDOVER]), read_keys(os.environ))


def serve(settings: Settings, host: str, port: int, workers: int, listen_without_keys: bool) -> None:
    if not (read_keys(os.environ) or listen_without_keys or host == "::1" or LOOPBACK.fullmatch(host.encode())):
        raise InputError(
            f"With no key set, anyone who can reach {host} could read and erase users. Set ENDCAP_READ_KEY, "
            "ENDCAP_WRITE_KEY and ENDCAP_ADMIN_KEY or, inside a container, pass --listen-without-keys."
        )
    _check(settings, workers)
    os.environ[HANDOVER] = settings.model_dump_json(exclude_unset=True)
    # uvicorn finishes its requests and then raises the signal again, which would skip the clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with TemporaryDirectory(prefix="endcap-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _run(host, port, workers)


def _check(settings: Settings, workers: int) -> None:
    """Fail once, here, rather than in every worker."""
    repository = open_repository(settings.dir)
    check_store(settings.store, repository.store_folder)
    if workers > 1:
        for release_id in (repository.require_current(), *settings.releases):
            verify(repository.folder(release_id))


def _run(host: str, port: int, workers: int) -> None:
    uvicorn.run(
        f"{__name__}:worker",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        loop="uvloop",
        http=LimitedProtocol,
        timeout_keep_alive=620,
        ws="none",
        log_config=logs.CONFIG,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=10,
    )
