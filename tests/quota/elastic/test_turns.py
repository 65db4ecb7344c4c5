"""A refused pod is woken for its turn, and one that does not use it holds up nobody."""

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT
from quota.elastic.queue.backoffs import FIRST_BACKOFF
from quota.elastic.queue.turns import TURN_TIME, UNTRIED_TURN_TIME
from quota.steps import finish
from tests.support.inside import turns
from tests.support.reclaim_world import group, node
from tests.support.untidy import QueueWorld


@pytest.fixture
def world():
    return QueueWorld(group("a", 0, 1), nodes=[node("n", gpu=8)])


def wait(world, seconds):
    """As the waker does. Returns the pods that have missed their turn."""
    turns(world.manager)
    finish(world.manager.advance(world.now))
    world.advance(world.now + seconds)
    return [pod.uid for pod in finish(world.manager.advance(world.now)).missed_turns]


def woken(world):
    turns(world.manager)
    return [pod.uid for pod in world.manager.take_wake_ups(100)]


def refuse(world, pod):
    assert not world.manager.reserve(pod, world.now).fits
    world.manager.note_refusal(pod.uid, parks=True)


def unschedulable(world, count=1, **more):
    """Pods that some plugin of the scheduler turns down before the filter."""
    pods = world.add("a", count, gpu=1, **more)
    for pod in pods:
        world.manager.note_unschedulable(pod.uid, at_first_sight=False)
    return pods


def test_only_the_pod_whose_turn_it_is_is_woken_and_only_once(world):
    [running] = world.add("a", gpu=1, on="n")
    first, second = world.add("a", 2, gpu=1)
    for pod in (second, first):
        refuse(world, pod)
    assert woken(world) == []
    world.delete(running)
    assert (woken(world), woken(world)) == ([first.uid], [])


def test_a_pod_that_misses_its_turn_takes_no_share_and_backs_off_for_longer_each_time(world):
    """The node is full whenever a back-off ends, so that nothing shows the pod to be broken still."""
    [broken] = unschedulable(world)
    for backoff in (FIRST_BACKOFF, 2 * FIRST_BACKOFF, 4 * FIRST_BACKOFF):
        woken(world)
        assert (wait(world, TURN_TIME - 1), wait(world, 1)) == ([], [broken.uid])
        [filler] = world.add(DEFAULT, gpu=8, on="n")
        wait(world, backoff - 1)
        assert not world.manager.get_quota("a").request
        wait(world, 1)
        assert world.manager.get_quota("a").request == ResourceList(gpu=1)
        world.delete(filler)


def test_a_job_with_a_missing_volume_costs_the_pod_behind_it_one_turn(world):
    [filler] = world.add(DEFAULT, gpu=8, on="n")
    unschedulable(world, 100, priority=5)
    [sound] = world.add("a", gpu=1)
    refuse(world, sound)
    world.delete(filler)
    assert len(wait(world, TURN_TIME)) == 1
    assert woken(world) == [sound.uid]


def test_unlike_pods_that_are_turned_down_beside_free_room_all_back_off_at_once_and_stay_out():
    world = QueueWorld(group("a", 0, 1), nodes=[node("n", gpu=8, cpu=1000)])
    for number in range(1, 7):
        unschedulable(world, cpu=number)
    [sound] = world.add("a", gpu=1)
    refuse(world, sound)
    assert len(wait(world, TURN_TIME)) == 6
    assert woken(world) == [sound.uid]
    world.delete(sound)
    for _ in range(5):
        assert (wait(world, 1000), turns(world.manager)) == ([], {})


@pytest.mark.parametrize("after_restart", [False, True])
@pytest.mark.parametrize("is_broken", [False, True])
def test_a_head_that_never_gets_a_turn_backs_off_if_it_is_broken(is_broken, after_restart):
    world = QueueWorld(group("a", 0, 4), nodes=[node("n", gpu=8)])
    world.add("a", gpu=1, on="n")
    [large], [sound] = world.add("a", gpu=4, priority=5), world.add("a", gpu=1)
    if is_broken or after_restart:
        world.manager.note_unschedulable(large.uid, at_first_sight=after_restart)
    else:
        refuse(world, large)
    refuse(world, sound)
    wake_ups = []
    for _ in range(3):
        wait(world, TURN_TIME)
        wake_ups += woken(world)
        if large.uid in wake_ups and not is_broken:
            refuse(world, large)
        if sound.uid in wake_ups:
            break
    assert wake_ups == [large.uid] * after_restart + [sound.uid] * is_broken


def restarted_with_backlog(*first):
    """These pods are seen first, and then a thousand that wait for quota and need no waking."""
    world = QueueWorld(group("a", 0, 4), group("full", 0, 1), nodes=[node("n", gpu=8)])
    for name in ("a", "full"):
        world.add(name, gpu=1, on="n")
    pods = [world.add("a", **each)[0] for each in first]
    for pod in [*pods, *world.add("full", 1000, gpu=1)]:
        world.manager.note_unschedulable(pod.uid, at_first_sight=True)
    return world, pods


def test_a_backlog_does_not_put_off_the_wake_up_of_a_head_that_is_checked_after_a_restart():
    world, [head] = restarted_with_backlog({"gpu": 4})
    assert wait(world, TURN_TIME) == []
    assert head in world.manager.take_wake_ups(8)


def test_a_head_does_not_back_off_before_it_has_been_woken():
    world, [head] = restarted_with_backlog({"gpu": 4})
    assert [wait(world, TURN_TIME) for _ in range(3)] == [[], [], []]
    assert head.uid in woken(world)
    assert head.uid in wait(world, TURN_TIME) + wait(world, TURN_TIME)


def test_a_backlog_hardly_puts_off_the_wake_up_of_a_pod_that_no_known_node_accepts():
    world, [elsewhere] = restarted_with_backlog({"gpu": 16})
    assert [pod for _ in range(10) for pod in world.manager.take_wake_ups(8)] == [elsewhere]


def test_an_alike_pod_that_has_reached_the_filter_keeps_its_place(world):
    unschedulable(world)
    [sound] = world.add("a", gpu=1)
    refuse(world, sound)
    wait(world, TURN_TIME)
    assert woken(world) == [sound.uid]


def test_a_pod_whose_volume_has_come_is_back_in_its_place_as_soon_as_it_reaches_the_filter(world):
    [mended] = unschedulable(world)
    assert wait(world, TURN_TIME) == [mended.uid]
    world.add("a", gpu=1)
    assert world.manager.reserve(mended, world.now).fits


def test_a_pod_that_the_scheduler_has_not_tried_yet_has_longer(world):
    [fresh] = world.add("a", gpu=1)
    assert (wait(world, UNTRIED_TURN_TIME - 1), wait(world, 1)) == ([], [fresh.uid])


def test_a_pod_that_passes_and_is_never_bound_does_not_pass_again_ahead_of_the_next(world):
    stuck, second = world.add("a", 2, gpu=1)
    assert world.manager.reserve(stuck, world.now).fits
    refuse(world, second)
    wait(world, world.options.hold_time)
    assert world.manager.end_holds(world.now) == [stuck]
    assert not world.manager.reserve(stuck, world.now).fits
    assert woken(world) == [second.uid]


def test_a_pod_that_cannot_be_woken_loses_its_turn_at_once(world):
    [running] = world.add("a", gpu=1, on="n")
    first, second = world.add("a", 2, gpu=1)
    for pod in (first, second):
        refuse(world, pod)
    world.delete(running)
    assert woken(world) == [first.uid]
    world.manager.wake_up_failed(first.uid, retry_after=None)
    assert woken(world) == [second.uid]


def test_pods_of_many_shapes_that_keep_missing_their_turns_do_not_starve_a_sound_one():
    world = QueueWorld(group("a", 0, 1), nodes=[node("n", gpu=8, cpu=1000)])
    [filler] = world.add(DEFAULT, gpu=8, on="n")
    for number in range(1, 131):
        unschedulable(world, cpu=number, priority=5)
    [sound] = world.add("a", gpu=1)
    refuse(world, sound)
    world.delete(filler)
    missed = 0
    while sound.uid not in woken(world) and missed < 1000:
        missed += len(wait(world, TURN_TIME))
    assert missed < 3 * 130


def test_after_a_failover_a_pod_that_the_last_leader_refused_does_not_back_off(world):
    world.add("a", gpu=1, on="n")
    unschedulable(world, 3)
    world.advance(100)
    world.manager.restart_turns()
    assert wait(world, 1) == []
    assert world.manager.get_quota("a").request == ResourceList(gpu=4)


def test_a_back_off_is_renewed_only_with_a_wake_up(world):
    [pod] = unschedulable(world)
    assert wait(world, TURN_TIME) == [pod.uid]
    wait(world, FIRST_BACKOFF)
    assert (woken(world), turns(world.manager)) == ([pod.uid], {})


def test_a_turn_lasts_longer_while_its_wake_up_fails_but_not_for_ever(world):
    [running], [pod] = world.add("a", gpu=1, on="n"), world.add("a", gpu=1)
    refuse(world, pod)
    world.delete(running)
    start = world.now
    while woken(world):
        world.manager.wake_up_failed(pod.uid, retry_after=1)
        wait(world, 1)
    assert (world.now - start, turns(world.manager)) == (UNTRIED_TURN_TIME, {})
