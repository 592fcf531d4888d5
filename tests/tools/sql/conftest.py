import sqlite3
from contextlib import closing

import psycopg
import pytest

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers(id), total REAL
);
INSERT INTO customers VALUES (1, 'Alder', 'Oslo'), (2, 'Birch', 'Oslo'), (3, 'Cedar', NULL);
INSERT INTO orders VALUES (1, 1, 10.5), (2, 1, 20), (3, 2, 5);
"""


@pytest.fixture
def sqlite_shop(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP)
    return [path]


@pytest.fixture
def superuser_shop(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute(SHOP)
    return [postgres_url]


@pytest.fixture
def owner_shop(superuser_shop):
    """As an ordinary role that may change the tables."""
    with psycopg.connect(superuser_shop[0]) as connection:
        role = f"clerk_{connection.info.dbname}"
        connection.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}")
        for table in ("customers", "orders"):
            connection.execute(f"ALTER TABLE {table} OWNER TO {role}")
        info = connection.info
        return [f"postgresql://{role}@{info.host}:{info.port}/{info.dbname}"]


@pytest.fixture
def files_shop(tmp_path):
    customers, orders = tmp_path / "customers.csv", tmp_path / "orders.tsv"
    customers.write_text("id,name,city\n1,Alder,Oslo\n2,Birch,Oslo\n3,Cedar,\n")
    orders.write_text("id\tcustomer_id\ttotal\n1\t1\t10.5\n2\t1\t20\n3\t2\t5\n")
    return [customers, orders]


@pytest.fixture(params=["sqlite", "superuser", "owner", "files"])
def shop(request):
    return request.getfixturevalue(f"{request.param}_shop")
