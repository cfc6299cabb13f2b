from concurrent.futures import ThreadPoolExecutor

import pytest

from activities.orders import find_order, pay_back


@pytest.fixture(autouse=True)
def new_shop(tmp_path, monkeypatch):
    monkeypatch.setenv("ORDERS_DATABASE", str(tmp_path / "orders.db"))


def test_racing_attempts_under_one_key_refund_once():
    with ThreadPoolExecutor(8) as threads:
        said = set(threads.map(lambda _: pay_back("1042", 19.99, "Dent", key="k"), range(8)))
    assert said == {"Refunded $19.99 of order 1042 to Ada Moreno."}
    assert find_order(" #1042").refunded == 19.99


@pytest.mark.parametrize(
    ("order", "amount", "said"),
    [("1042", 29.01, r"Only \$29.00"), ("1042", 0.001, "whole cents"), ("9", 1, "no order 9")],
)
def test_a_refund_that_cannot_be_right_changes_nothing(order, amount, said):
    pay_back("1042", 100, "Dent", key="first")
    with pytest.raises((ValueError, LookupError), match=said):
        pay_back(order, amount, "Dent", key="second")
    assert find_order("1042").refunded == 100
