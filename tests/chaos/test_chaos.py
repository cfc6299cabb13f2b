import pytest

from tests.chaos.cluster import FAULTS
from tests.chaos.round import play
from tests.chaos.worker import GUARDS

pytestmark = pytest.mark.timeout(600)


def broken(report):
    return {name: found for name, found in report.violations.items() if found}


async def test_a_small_round_breaks_no_promise(tmp_path):
    report = await play(tmp_path, turns=10, faults=len(FAULTS), seed=1)

    assert broken(report) == {}
    assert all(report.work[kind] for kind in ("child turns", "form requests", "approved calls run"))


async def test_the_checks_notice_each_missing_guard(tmp_path):
    report = await play(tmp_path, turns=1, faults=0, seed=1, without=GUARDS)

    assert set(broken(report)) == {
        "No approved call ran twice",
        "No recorded reply was asked for again",
        "No viewer saw a gap, a repeat or wrong text",
    }
