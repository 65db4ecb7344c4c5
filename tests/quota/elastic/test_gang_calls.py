"""The library's calls reserve a gang whole, or not at all."""

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, GroupQuotaManager, InvalidError, Options, QuotaPod, Reason
from tests.support.reclaim_world import group


def members(name, count, size=None):
    gang = Gang(name, size or count)
    return [QuotaPod(f"{name}-{n}", quota="a", requests=ResourceList(gpu=2), gang=gang) for n in range(count)]


@pytest.fixture(params=[{}, {"queue": True}, {"backfill": True}], ids=str)
def manager(request):
    made = GroupQuotaManager(Options(**request.param))
    made.set_capacity(ResourceList(gpu=10))
    made.apply_quota(group("a", 0, 10))
    return made


def test_a_gang_is_reserved_in_one_call_all_or_none(manager):
    assert manager.reserve_gang(members("x", 3), now=0).fits
    assert manager.reserve_gang(members("x", 3), now=20).fits
    refusal = manager.reserve_gang(members("y", 3), now=20)
    assert refusal.message == "quota group a would exceed its max for gpu (10) with all of gang y"
    assert manager.reserve_gang(members("z", 1, size=2)).reason is Reason.INCOMPLETE_GANG
    assert manager.get_quota("a").request == manager.get_quota("a").used == ResourceList(gpu=6)
    assert (len(manager.expire_holds(49)), len(manager.expire_holds(50))) == (0, 3)


def test_members_that_ask_one_by_one_pass_together_too(manager):
    first, second = members("x", 3), members("y", 3)
    assert manager.reserve(first[0]).reason is Reason.INCOMPLETE_GANG
    for pod in (*first, *second):
        manager.apply_pod(pod)
    assert [manager.reserve(pod).fits for pair in zip(first, second, strict=True) for pod in pair] == [
        True,
        False,
    ] * 3


@pytest.mark.parametrize(
    ("pods", "cause"),
    [
        ([], "must all name one gang"),
        ([*members("x", 1), *members("y", 1)], "must all name one gang"),
        ([replace(members("x", 1)[0], gang=None)], "must all name one gang"),
        (members("x", 1) * 2, "given twice"),
        (members("x", 3, size=2), "not the gang's minimum"),
        (members("x", 2, size=-1), "cannot be negative"),
    ],
)
def test_a_bad_call_for_a_gang_changes_nothing(manager, pods, cause):
    with pytest.raises(InvalidError, match=cause):
        manager.reserve_gang(pods)
    assert manager.get_quota("a").request.is_zero()
