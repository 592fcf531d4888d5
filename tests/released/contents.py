"""What a journal's database holds, read without thinkact, which would migrate it."""

from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def connected(location):
    url = location.replace("://", "+psycopg://") if "://" in location else f"sqlite:///{location}"
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def schema_of(location):
    """Each table's columns, keys and indexes, in a form that the order of making does not alter."""
    with connected(location) as connection:
        inspector = sa.inspect(connection)
        return {name: _table(inspector, name) for name in inspector.get_table_names()}


def _table(inspector, name):
    columns = {
        column["name"]: (repr(column["type"]), column["nullable"], column["default"])
        for column in inspector.get_columns(name)
    }
    indexes = {index["name"]: _index(index) for index in inspector.get_indexes(name)}
    return {
        "columns": columns,
        "key": inspector.get_pk_constraint(name)["constrained_columns"],
        "unique": sorted(found["column_names"] for found in inspector.get_unique_constraints(name)),
        "indexes": indexes,
    }


def _index(index):
    options = {name: str(value) for name, value in index.get("dialect_options", {}).items()}
    return index["column_names"], index["unique"], options


def rows_of(location, schema):
    """The values in the tables and columns that `schema` has."""
    with connected(location) as connection:
        return {
            name: set(connection.execute(_select(name, table["columns"])))
            for name, table in schema.items()
        }


def _select(table, columns):
    return sa.select(sa.table(table, *map(sa.column, columns)))
