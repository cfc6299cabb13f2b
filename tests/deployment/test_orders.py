from concurrent.futures import ThreadPoolExecutor

import pytest

from activities.orders import get_order, pay_back


@pytest.fixture(autouse=True)
def new_shop(tmp_path, monkeypatch):
    monkeypatch.setenv("ORDERS_DATABASE", str(tmp_path / "orders.db"))


def test_racing_attempts_under_one_key_refund_once():
    with ThreadPoolExecutor(8) as threads:
        said = set(threads.map(lambda _: pay_back("1042", 19.99, "Dent", key="k"), range(8)))
    assert said == {"Refunded $19.99 of order 1042 to Ada Moreno."}
    assert get_order(" #1042").refunded == 19.99


@pytest.mark.parametrize(
    ("order", "amount", "said"),
    [("1042", 29.01, r"Only \$29.00"), ("1042", 0.001, "whole cents"), ("9", 1, "no order 9")],
)
def test_a_refund_that_cannot_be_right_changes_nothing(order, amount, said):
    pay_back("1042", 100, "Dent", key="first")
    with pytest.raises((ValueError, LookupError), match=said):
        pay_back(order, amount, "Dent", key="second")
    assert get_order("1042").refunded == 100


@pytest.mark.parametrize("scope", ["globex", "acme/kenji", "acm", "acme/ad", "%", "ACME"])
def test_an_order_exists_only_for_its_customer_and_its_shop(scope):
    assert get_order("1042", "acme") == get_order("1042", "acme/ada")
    with pytest.raises(LookupError, match="no order 1042"):
        get_order("1042", scope)
