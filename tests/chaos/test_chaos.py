import pytest

from tests.chaos.cluster import FAULTS
from tests.chaos.round import play, play_without

pytestmark = pytest.mark.timeout(600)


def broken(report):
    return {name: found for name, found in report.violations.items() if found}


async def test_a_small_round_breaks_no_promise(tmp_path):
    traps = {2: "fatal", 3: "signed", 4: "hung", 5: "undone", 6: "late", 7: "default", 8: "stale"}
    traps[9] = "reminded"
    report = await play(
        tmp_path, turns=10, faults=len(FAULTS), seed=1, traps=traps, longest_silence=2
    )

    assert broken(report) == {}
    assert all(report.work[kind] for kind in ("notices", "calls undone", "follow-ups"))
    assert report.faults["worker upgraded"] == 3


async def test_the_checks_notice_missing_guards(tmp_path):
    report = await play_without(tmp_path, "claims", "recorded-replies", "retractions")

    assert set(broken(report)) == {
        "No call ran twice",
        "No recorded reply was asked for again",
        "No viewer saw a gap, a repeat or wrong text",
    }
