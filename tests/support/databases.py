"""Real databases that evaluate an expression on each row of a frame.

DuckDB and PostgreSQL run with unusual settings, on which no result may depend.
"""

import datetime as dt
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

_ZONE = "Asia/Kathmandu"
_POSTGRESQL_SETTINGS = {
    "DateStyle": "German",
    "IntervalStyle": "sql_standard",
    "TimeZone": _ZONE,
    "jit": "off",
}


class DatabaseError(Exception):
    pass


def _rows(X):
    def plain(value):
        if isinstance(value, pd.Timedelta):
            return f"{value.total_seconds():.6f} seconds"
        if isinstance(value, pd.Timestamp | dt.time):
            return value.isoformat()
        return None if pd.isna(value) else value.item() if isinstance(value, np.generic) else value

    return [[plain(value) for value in row] for row in X.astype(object).itertuples(index=False)]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sqlite(expression, X):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE t ({', '.join(map(_quoted, X.columns))})")
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * X.shape[1])})", _rows(X))
        try:
            return [row[0] for row in connection.execute(f"SELECT {expression} FROM t")]
        except sqlite3.Error as error:
            raise DatabaseError(error) from None


def run_duckdb(expression, X):
    table = pa.Table.from_pandas(X, preserve_index=False)
    for index, name in enumerate(X.columns):
        if X[name].dtype == "f8":  # NaN stays NaN here; in other columns it becomes NULL
            table = table.set_column(index, name, pa.array(X[name].to_numpy()))
    with duckdb.connect() as connection:
        connection.execute(f"SET TimeZone = '{_ZONE}'").register("t", table)
        try:
            return pa.table(connection.sql(f"SELECT {expression} FROM t"))[0].to_pylist()
        except duckdb.Error as error:
            raise DatabaseError(error) from None


def _postgresql_type(column):
    if column.dtype.kind == "M":
        return "timestamptz" if getattr(column.dtype, "tz", None) else "timestamp"
    if column.dtype == "f4":
        return "real"
    types = {"floating": "float8", "integer": "bigint", "timedelta64": "interval"}
    types |= {"boolean": "boolean", "time": "time"}
    return types.get(pd.api.types.infer_dtype(column), "text")


@contextmanager
def postgresql():
    """`run(expression, X)` on a new server, which listens only on a socket in its own folder."""
    if not all(map(shutil.which, ("initdb", "pg_ctl", "psql"))):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL's programs are not on the path")
    user = "nobody" if os.geteuid() == 0 else None  # the server will not run as root

    def call(*command, **options):
        done = subprocess.run(command, user=user, cwd=folder, capture_output=True, **options)
        if done.returncode:
            raise DatabaseError(done.stderr.decode())
        return done.stdout

    def run(expression, X):
        columns = ", ".join(f"{_quoted(name)} {_postgresql_type(X[name])}" for name in X.columns)
        rows = ", ".join(
            "(" + ", ".join("NULL" if cell is None else f"$q${cell}$q$" for cell in row) + ")"
            for row in _rows(X)
        )
        script = "".join(f"SET {name} = '{value}';" for name, value in _POSTGRESQL_SETTINGS.items())
        script += f"CREATE TEMP TABLE t ({columns}); INSERT INTO t VALUES {rows};\n"
        script += f"SELECT json_agg({expression}) FROM t;"
        psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", folder, "-p", "5432", "-U", "test"]
        return json.loads(call(*psql, "postgres", input=script.encode()))

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        call("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-k {folder} -p 5432 -c listen_addresses='' -c fsync=off"
        call("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")
        try:
            yield run
        finally:
            call("pg_ctl", "-D", "data", "-m", "immediate", "stop")
