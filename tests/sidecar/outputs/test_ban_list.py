import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.sidecar.outputs import ban_list as ban_list_module
from fedids.sidecar.outputs.ban_list import SPARED_SECONDS, BanList
from support.incidents import incident, policy
from support.lab import ATTACKER

NOW = 1_800_000_000
BLOCKING = policy(block=("r2l",), block_seconds=60, list_seconds=300)
LISTED, BLOCKED = ("r2l", ATTACKER), ("block", ATTACKER)


def step(ban_list, now, *incidents, rules=BLOCKING, protected=(), since=0):
    ban_list.note_policy(rules, since)
    ban_list.expire(rules, now, protected.__contains__)
    for one in incidents:
        ban_list.list_attacker(one, rules, now)
        ban_list.block_attacker(one, rules, now, protected.__contains__)
    return ban_list.entries()


def test_a_block_and_a_listing_each_end_on_time():
    ban_list = BanList()
    assert step(ban_list, NOW, incident(last=NOW - 20)) == {LISTED, BLOCKED}
    assert step(ban_list, NOW + 59) == {LISTED, BLOCKED}
    assert step(ban_list, NOW + 60) == {LISTED}
    assert step(ban_list, NOW + 279) == {LISTED}
    assert step(ban_list, NOW + 280) == set()


@pytest.mark.parametrize(("basis", "entries"), [("shape", {"r2l"}), ("refusals", {"r2l", "block"})])
def test_an_inside_host_is_blocked_only_on_refusals(basis, entries):
    assert step(BanList(), NOW, incident(last=NOW, src_ip="10.0.0.7", basis=basis)) == {
        (purpose, "10.0.0.7") for purpose in entries
    }


@pytest.mark.parametrize("change", [{"many_sources": True}, {"summary": True}, {"last": NOW - 300}])
def test_floods_summaries_and_old_incidents_put_nobody_anywhere(change):
    assert step(BanList(), NOW, incident(**{"last": NOW} | change)) == set()


@pytest.mark.parametrize(
    "change",
    [{"proven_source": False, "proven_last": 0}, {"proven_last": NOW - 301}, {"proven_last": NOW + 1e6}],
)
def test_only_a_recent_handshake_earns_a_block(change):
    assert step(BanList(), NOW, incident(last=NOW, **change)) == {LISTED}


@pytest.mark.parametrize(
    "options",
    [
        {"rules": policy()},
        {"rules": policy(block=("probe",))},
        {"rules": policy(["192.0.2.0/24 port 9 dos"], block=("r2l",))},
        {"protected": {ATTACKER}},
    ],
)
def test_a_block_that_is_not_permitted_neither_starts_nor_goes_on(options):
    assert step(BanList(), NOW, incident(last=NOW), **options) == {LISTED}
    ban_list = BanList()
    assert BLOCKED in step(ban_list, NOW, incident(last=NOW))
    assert step(ban_list, NOW + 1, **options) == {LISTED}


def test_forgeable_flows_cannot_renew_a_block_but_new_handshakes_do():
    ban_list = BanList()
    step(ban_list, NOW, incident(last=NOW))
    assert BLOCKED in step(ban_list, NOW + 30, incident(last=NOW + 30, proven_last=NOW + 1))
    assert BLOCKED not in step(ban_list, NOW + 70, incident(last=NOW + 70, proven_last=NOW + 1))
    assert BLOCKED in step(ban_list, NOW + 80, incident(last=NOW + 75))


def test_an_unblock_holds_for_a_day():
    ban_list = BanList()
    step(ban_list, NOW, incident(last=NOW))
    ban_list.unblock(ATTACKER, NOW)
    for now in (NOW + 1, NOW + 3600, NOW + SPARED_SECONDS - 1):
        assert step(ban_list, now, incident(last=now)) == {LISTED}
    assert BLOCKED in step(ban_list, NOW + SPARED_SECONDS + 1, incident(last=NOW + SPARED_SECONDS + 1))


def test_a_full_family_turns_hosts_away_and_leaves_room_for_blocks(monkeypatch):
    monkeypatch.setattr(ban_list_module, "MAX_HOSTS", 2)
    ban_list = BanList()
    room = [
        ban_list.list_attacker(incident(f"198.51.100.{n}", last=NOW), BLOCKING, NOW) for n in (1, 2, 3, 1)
    ]
    assert room == [True, True, False, True]
    assert BLOCKED in step(ban_list, NOW, incident(last=NOW))


def test_outside_noise_leaves_room_to_list_and_block_an_insider(monkeypatch):
    monkeypatch.setattr(ban_list_module, "MAX_HOSTS", 3)
    monkeypatch.setattr(ban_list_module, "INSIDE_HOSTS", 2)
    outside, inside = ([f"{network}.{n}" for n in range(1, 6)] for network in ("198.51.100", "10.0.0"))
    entries = step(BanList(), NOW, *(incident(host, last=NOW, basis="refusals") for host in outside + inside))
    assert entries == {(purpose, host) for purpose in ("r2l", "block") for host in outside[:3] + inside[:2]}


def test_each_family_is_blocked_only_for_what_happens_after_it_is_turned_on():
    ban_list, both = BanList(), policy(block=("r2l", "dos"))
    assert BLOCKED not in step(ban_list, NOW, incident(last=NOW - 1), since=NOW)
    assert BLOCKED not in step(
        ban_list, NOW + 9, incident(family="dos", last=NOW + 5), rules=both, since=NOW + 9
    )
    assert BLOCKED in step(ban_list, NOW + 10, incident(last=NOW + 5), rules=both, since=NOW + 9)

    step(ban_list, NOW + 700, rules=policy())
    assert BLOCKED not in step(ban_list, NOW + 720, incident(last=NOW + 710), since=NOW + 720)


@given(
    st.lists(st.tuples(st.integers(-(10**6), 10**6), st.integers(-400, 10**9), st.integers(1, 3)), min_size=1)
)
def test_nothing_outlasts_its_time_however_the_clocks_jump(history):
    ban_list = BanList()
    for clock, skew, host in history:
        now = NOW + clock
        step(ban_list, now, incident(f"198.51.100.{host}", last=now + skew))
    assert BLOCKED[0] not in {purpose for purpose, _ in step(ban_list, now + 60)}
    assert step(ban_list, now + 300) == set()
