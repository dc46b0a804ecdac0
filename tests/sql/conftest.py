"""A connection to each database. PostgreSQL is started on loopback, in a temporary directory."""

import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pyarrow
import pytest

from support.tools import skip_or_fail


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def create_table(self, name, columns):
        """`columns` maps each name to its SQL type and values. The column `id` numbers the rows."""
        rows = [
            (i, *row) for i, row in enumerate(zip(*(v for _, v in columns.values()), strict=True))
        ]
        definitions = [f"{quote(column)} {sql_type}" for column, (sql_type, _) in columns.items()]
        table, execute = quote(name), self.connection.execute
        execute(f"DROP TABLE IF EXISTS {table}")
        execute(f"CREATE TABLE {table} (id INTEGER, {', '.join(definitions)})")
        if self.dialect == "postgresql":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "duckdb":
            source = pyarrow.table({str(i): c for i, c in enumerate(zip(*rows, strict=True))})
            self.connection.from_arrow(source).create_view("source_rows")
            execute(f"INSERT INTO {table} SELECT * FROM source_rows")
        else:
            placeholders = ", ".join("?" * len(rows[0]))
            self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)

    def run_query(self, query):
        """The column names and the rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()


def quote(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="session")
def postgresql_connection():
    debian_directories = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, debian_directories)])
    if not (initdb := shutil.which("initdb", path=search_path)):
        skip_or_fail("PostgreSQL is not installed: initdb is not on PATH")
    pg_ctl = Path(initdb).resolve().with_name("pg_ctl")
    # PostgreSQL does not run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory, socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port, password = listener.getsockname()[1], secrets.token_hex()
        listener.close()
        Path(directory, "password").write_text(password)
        if user:
            shutil.chown(directory, user)
            shutil.chown(Path(directory, "password"), user)

        def run_program(*command):
            subprocess.run(command, cwd=directory, user=user, check=True, timeout=120)

        run_program(
            initdb, "data", "--username=test", "--pwfile=password", "--auth=scram-sha-256",
            "--encoding=UTF8", "--locale=C", "--no-sync",
        )  # fmt: skip
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run_program(pg_ctl, "start", "--pgdata=data", "--log=log", f"--options={options}")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="test", password=password, dbname="postgres",
                autocommit=True,
            ) as connection:  # fmt: skip
                yield connection
        finally:
            run_program(pg_ctl, "stop", "--pgdata=data", "--mode=immediate")


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def database(request):
    if request.param == "postgresql":
        yield Database(request.param, request.getfixturevalue("postgresql_connection"))
        return
    connect = {"duckdb": duckdb.connect, "sqlite": sqlite3.connect}[request.param]
    with closing(connect(":memory:")) as connection:
        yield Database(request.param, connection)
