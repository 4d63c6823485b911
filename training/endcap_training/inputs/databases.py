"""Streams the rows of a query from PostgreSQL or MySQL, in a read-only transaction."""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from endcap.errors import InputError
from endcap_training.data.local_file import LocalFile
from endcap_training.inputs.copies import mark_saved, write_rows
from endcap_training.inputs.urls import Url

ROWS_A_FETCH = 10_000
CONNECT_TIMEOUT = 10
MYSQL_READ_TIMEOUT = 3600
# As text these lose nothing, are quicker, and can be 'infinity'.
POSTGRESQL_TEXT_TYPES = ("timestamptz", "timestamp", "date", "time", "timetz", "interval", "numeric", "json", "jsonb")
MYSQL_PARAMETERS = ("password", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket", "charset")


def copy_query(url: Url, query: str, folder: Path) -> LocalFile:
    """The copy counts as saved when the query began."""
    began = time.time()
    copy = LocalFile(folder / "rows.parquet", f"the query on {url.name}")
    with CURSORS[url.scheme](url) as cursor:
        cursor.execute(query)
        if not cursor.description:
            raise InputError(f"The query on {url.name} gives no columns. It should be a SELECT.")
        columns = [column[0] for column in cursor.description]
        batches = iter(lambda: cursor.fetchmany(ROWS_A_FETCH) or None, None)
        write_rows(columns, chain.from_iterable(batches), copy.path, copy.name)
    mark_saved(copy.path, began)
    return copy


@contextmanager
def _postgresql_cursor(url: Url) -> Iterator[Any]:
    """libpq itself reads PGPASSWORD, ~/.pgpass and its other settings."""
    import psycopg
    from psycopg.types.string import TextLoader

    settings: dict[str, Any] = {
        "user": url.user,
        "password": url.password,
        "connect_timeout": CONNECT_TIMEOUT,
        "keepalives_idle": 60,
        "client_encoding": "utf8",
        "fallback_application_name": "endcap",
    }
    try:
        conninfo = psycopg.conninfo.make_conninfo(f"postgresql://{url.host}{url.path}", **settings | _parameters(url))
        with closing(psycopg.connect(conninfo)) as connection:
            connection.read_only = True
            for type_name in POSTGRESQL_TEXT_TYPES:
                connection.adapters.register_loader(type_name, TextLoader)
            # Every row is wanted, so the plan shouldn't favour the first ones.
            connection.execute("SET LOCAL cursor_tuple_fraction = 1")
            connection.execute("SET LOCAL TIME ZONE 'UTC'; SET LOCAL DateStyle = ISO")
            # A named cursor streams, and takes only one statement, so no COMMIT can end the transaction.
            with connection.cursor("endcap") as cursor:
                yield cursor
    except psycopg.Error as error:
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        hint = f" {error.diag.message_hint}" if error.diag.message_hint else ""
        raise InputError(f"{url.name} can't be read: {cause.rstrip('.')}.{hint}") from None


@contextmanager
def _mysql_cursor(url: Url) -> Iterator[Any]:
    import pymysql

    parameters: dict[str, Any] = _parameters(url)
    unknown = parameters.keys() - set(MYSQL_PARAMETERS)
    if unknown:
        raise InputError(f"{url.name} has a parameter that isn't one of {', '.join(MYSQL_PARAMETERS)}.")
    password = parameters.pop("password", None) or url.password or os.environ.get("MYSQL_PWD", "")
    address = urlsplit(f"//{url.host}")
    try:
        connection = pymysql.connect(
            host=address.hostname,
            port=address.port or 0,
            user=url.user,
            password=password.encode(),
            database=unquote(url.path.lstrip("/")) or None,
            connect_timeout=CONNECT_TIMEOUT,
            read_timeout=MYSQL_READ_TIMEOUT,
            ssl_verify_identity="ssl_ca" in parameters,
            conv={bool: pymysql.converters.escape_bool},  # no decoders, so every value stays text
            **parameters,
        )
        with connection, connection.cursor(pymysql.cursors.SSCursor) as cursor:
            cursor.execute("SET time_zone = '+00:00'")
            # For the session, since DROP and the like would end a single transaction and then run.
            cursor.execute("SET SESSION TRANSACTION READ ONLY")
            cursor.execute("START TRANSACTION READ ONLY")
            yield cursor
    except (pymysql.Error, ValueError) as error:
        raise InputError(f"{url.name} can't be read: {str(error.args[-1]).rstrip('.')}.") from None


def _parameters(url: Url) -> dict[str, str]:
    # In a database's URL, + is not a space.
    return dict(parse_qsl(url.query.replace("+", "%2B")))


CURSORS = {"postgresql": _postgresql_cursor, "mysql": _mysql_cursor}
