"""A real PostgreSQL server, through ADBC. tests/postgres starts one."""

import os
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastreg import fit_table, ols

URI = os.environ.get("FASTREG_POSTGRES")
pytestmark = pytest.mark.skipif(not URI, reason="FASTREG_POSTGRES names no server")
ROWS = 30_000


@pytest.fixture(scope="module")
def connect():
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(URI, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE TABLE sales AS SELECT
                i AS id,
                CASE WHEN i < 20000 THEN i % 13 ELSE (i % 997) / 100.0 END::numeric AS price,
                CASE WHEN i % 100 > 0 THEN (i * 7 % 1009) / 8.0 END::numeric(12, 3) AS sold,
                (i % 7)::numeric(4, 1) / 2 AS size,
                10::numeric ^ 22 + i % 5 AS account,
                'shop ' || i % 9 AS shop,
                date '2020-01-01' + i % 30 AS day,
                i % 3 = 0 AS is_open
            FROM generate_series(1, {ROWS}) AS i""")
        yield lambda: dbapi.connect(URI, autocommit=True)
        cursor.execute("DROP TABLE sales")


@pytest.fixture
def query(connect):
    with connect() as connection, connection.cursor() as cursor:
        # In small batches, some of which have only whole prices.
        cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": "50000"})

        def run(sql="SELECT * FROM sales ORDER BY id"):
            cursor.execute(sql)
            return cursor

        yield run


@pytest.fixture(scope="module")
def frame():
    i = np.arange(1, ROWS + 1)
    return pd.DataFrame(
        {
            "price": np.where(i < 20000, i % 13, i % 997 / 100),
            "sold": np.where(i % 100, i * 7 % 1009 / 8, np.nan),
            "size": i % 7 / 2,
            "account": [Decimal(10**22 + k) for k in (i % 5).tolist()],
            "shop": [f"shop {k}" for k in i % 9],
            "day": np.datetime64("2020-01-01") + i % 30,
            "is_open": i % 3 == 0,
        }
    )


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("sold ~ price + size", {}),
        ("sold ~ price + C(size) + is_open", {"weights": "size"}),
        ("sold ~ price | shop + day", {"cluster": "account"}),
        ("sold ~ price | account + size", {"cov": "HC1"}),
        ("sold ~ size | price", {}),
    ],
)
def test_numeric_columns_are_numbers(query, frame, formula, options):
    found, expected = (ols(formula, each, **options).summary() for each in (query(), frame))
    assert (found.names, found.df_residual) == (expected.names, expected.df_residual)
    assert_allclose([found.coef, found.std_error], [expected.coef, expected.std_error], 1e-9)


def test_numeric_columns_are_chosen_as_features(query, frame):
    found = fit_table(query("SELECT price, size, sold FROM sales"), "sold")
    assert_allclose(found.coef_, ols("sold ~ price + size", frame).coef_, 1e-9)


def test_numerics_that_are_not_finite(query):
    sql = "SELECT sold, CASE WHEN id = 1 THEN '{}' ELSE price END AS price FROM sales"
    assert ols("sold ~ price", query(sql.format("NaN"))).n_dropped == 1 + ROWS // 100
    with pytest.raises(ValueError, match="infinite"):
        ols("sold ~ price", query(sql.format("Infinity")))


def test_predictions_go_back_into_the_database(connect, query, frame):
    model = ols("sold ~ price | shop + account", query())
    reader = model.predict_batches(query(), keep=["id", "price"], residuals=True)
    with connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("predicted", reader, temporary=True)
        cursor.execute("SELECT prediction, residual FROM predicted ORDER BY id")
        found = cursor.fetch_df()
    assert_allclose(found.prediction, model.predict(frame), 1e-12)
    assert_allclose(found.residual, model.residuals(frame), 1e-9, 1e-9)
