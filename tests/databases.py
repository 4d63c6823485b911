"""A real PostgreSQL and a real MariaDB on loopback, each with an empty database `shop` that a password opens."""

import os
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import psycopg
import pymysql

from harness import eventually, free_port, require, running

HOST, USER, PASSWORD = "127.0.0.1", "reader", "hunter2/@#é"
# Neither server runs as root.
AS_USER = {"user": "nobody"} if os.getuid() == 0 else {}


@dataclass
class Database:
    scheme: str
    port: int

    def url(self, password=PASSWORD):
        credentials = f"{USER}:{quote(password, safe='')}" if password else USER
        return f"{self.scheme}://{credentials}@{HOST}:{self.port}/shop"

    def connect(self, name="shop"):
        settings = {"host": HOST, "port": self.port, "user": USER, "autocommit": True}
        if self.scheme == "postgresql":
            return psycopg.connect(dbname=name, password=PASSWORD, **settings)
        return pymysql.connect(database=name, password=PASSWORD.encode(), ssl_disabled=True, **settings)

    def execute(self, statement, rows=None, name="shop"):
        with closing(self.connect(name)) as connection, connection.cursor() as cursor:
            if rows:
                cursor.executemany(statement, rows)
            else:
                cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def is_up(self, name):
        with suppress(psycopg.OperationalError, pymysql.OperationalError):
            return self.execute("SELECT 1", name=name)


def program(name):
    """Debian keeps the servers off the PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    path = shutil.which(name, path=os.pathsep.join(folders)) or name
    require(path)
    return path


@contextmanager
def server_folder():
    with TemporaryDirectory(prefix="database-") as folder:
        if AS_USER:
            shutil.chown(folder, **AS_USER)
        yield Path(folder)


@contextmanager
def postgresql():
    database = Database("postgresql", free_port())
    with server_folder() as folder:
        (folder / "password").write_text(PASSWORD, encoding="utf-8")
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **AS_USER}
        setup = ["--username", USER, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run([program("initdb"), "--no-sync", *setup, "data"], check=True, **options)
        settings = {
            "listen_addresses": HOST,
            "port": database.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "dynamic_shared_memory_type": "mmap",
            "timezone": "Asia/Tokyo",
            "datestyle": "SQL, DMY",
        }
        command = [program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with running(command, database.port, stderr=subprocess.DEVNULL, **options) as process:
            try:
                eventually(lambda: database.is_up("postgres"))
                database.execute("CREATE DATABASE shop", name="postgres")
                yield database
            finally:
                process.send_signal(signal.SIGQUIT)  # which also ends its children: each has a group of its own
                process.wait()


@contextmanager
def mariadb():
    database = Database("mysql", free_port())
    with server_folder() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **AS_USER}
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M", "--skip-name-resolve"]
        subprocess.run([program("mariadb-install-db"), *common, "--skip-test-db"], check=True, **options)
        setup = f"CREATE DATABASE shop;\nGRANT ALL ON shop.* TO {USER}@'%' IDENTIFIED BY '{PASSWORD}';\n"
        (folder / "setup.sql").write_text(setup, encoding="utf-8")
        settings = {
            "bind-address": HOST,
            "port": database.port,
            "socket": folder / "socket",
            "init-file": folder / "setup.sql",
            "character-set-server": "utf8mb4",
            "default-time-zone": "+09:00",
        }
        command = [program("mariadbd"), *common, *(f"--{name}={value}" for name, value in settings.items())]
        with running(command, database.port, **options):
            eventually(lambda: database.is_up("shop"))
            yield database
