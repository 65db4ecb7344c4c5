"""What the webhooks' Secret holds as the years pass, and after damage."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from server.webhook.keyring import HANDOVER, mended

START = datetime(2030, 1, 1, tzinfo=UTC)
HOST = "fairweir.fairweir.svc"
HOSTS = frozenset([HOST, "::1"])


def verify(leaf_of, trust_of, now):
    """Raises unless a client with one keyring's bundle accepts the other's leaf."""
    store = Store(x509.load_pem_x509_certificates(trust_of.bundle))
    verifier = PolicyBuilder().store(store).time(now).build_server_verifier(x509.DNSName(HOST))
    return verifier.verify(leaf_of.leaf.certificate, [])


def test_for_twelve_years_a_replica_or_a_bundle_that_is_a_month_behind_still_works():
    old, _ = mended({}, HOSTS, START)
    signers, writes = set(), 0
    for month in range(1, 146):
        now = START + timedelta(days=30 * month)
        new, is_changed = mended(old.data, HOSTS, now)
        verify(old, new, now)
        signers.add(verify(new, old, now)[-1])
        assert new.leaf.expires - now > timedelta(days=120)
        assert len(new.trusted) <= 2
        assert mended(new.data, HOSTS, now) == (new, False)
        old, writes = new, writes + is_changed
    assert len(signers) == 4
    assert writes < 25


def test_a_secret_that_has_expired_whole_is_made_anew():
    old, _ = mended({}, HOSTS, START)
    now = START + timedelta(days=4000)
    new, is_changed = mended(old.data, HOSTS, now, old.bundle)
    assert is_changed
    assert list(new.trusted) == verify(new, new, now)[1:]


def test_replicas_with_different_hosts_agree_on_one_leaf():
    first, _ = mended({}, HOSTS, START)
    second, is_changed = mended(first.data, frozenset(["other"]), START)
    assert (is_changed, second.bundle, second.leaf.hosts) == (True, first.bundle, HOSTS | {"other"})
    assert mended(second.data, HOSTS, START) == (second, False)
    assert mended(second.data, HOSTS, START + timedelta(days=300))[0].leaf.hosts == HOSTS


def test_the_authority_of_a_lost_secret_is_trusted_only_for_the_handover():
    lost, _ = mended({}, HOSTS, START)
    now = START + timedelta(days=3)
    new, _ = mended({}, HOSTS, now, lost.bundle)
    verify(lost, new, now)
    assert mended(new.data, HOSTS, now + HANDOVER / 2, new.bundle) == (new, False)
    later, _ = mended(new.data, HOSTS, now + 2 * HANDOVER, new.bundle)
    assert later.leaf == new.leaf
    assert lost.trusted[0] not in later.trusted


@pytest.mark.parametrize("key", ["version", "ca.crt", "ca.key", "tls.crt", "tls.key"])
def test_any_damage_to_a_key_is_mended_in_one_write(key):
    good, other, chance = mended({}, HOSTS, START)[0], mended({}, HOSTS, START)[0], random.Random(1)
    text = good.data[key]
    slips = [text[:at] + b"A" + text[at + 1 :] for at in chance.choices(range(len(text)), k=60)]
    for damaged in (b"", b"\xff\x00", text[: len(text) // 2], text * 40, other.data[key], *slips):
        new, _ = mended(good.data | {key: damaged}, HOSTS, START)
        verify(new, new, START)
        assert mended(new.data, HOSTS, START) == (new, False)


def test_a_later_format_is_left_alone_while_it_can_be_served():
    good, _ = mended({}, HOSTS, START)
    data = good.data | {"version": b"2", "ca.key": b"kept elsewhere"}
    used, is_changed = mended(data, HOSTS, START + timedelta(days=300))
    assert (is_changed, used.leaf, used.bundle) == (False, good.leaf, good.bundle)
    assert mended(data, HOSTS, START + timedelta(days=400))[1]
