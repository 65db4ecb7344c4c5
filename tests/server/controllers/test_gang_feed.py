"""The members of a gang follow the objects that it rests on, and the extender waits for the watch."""

import pytest

from quota.elastic import Gang, Options
from quota.objects.kinds import JOBS, STATEFUL_SETS
from quota.objects.pod_groups import PLUGIN_POD_GROUPS
from server.app.address import Address
from server.app.extender import serving_extender
from server.app.serve import standalone_state
from server.service.settings import Settings
from tests.support.local_server import local_server, state_with
from tests.support.resource_quota_calls import write
from tests.support.sidecar import fairweir
from tests.support.waiting import eventually

ALL = {"fairweir.io/gang-size": "all"}


def owned(pod, owner, annotations=None):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner["metadata"]["name"]}
    pod["metadata"] |= {
        "annotations": annotations or {},
        "ownerReferences": [reference | {"controller": True}],
    }
    return pod


def gangs(server):
    return {info.pod.name: info.pod.gang for info in server.state.engine.view.pods.values()}


async def test_members_share_one_gang_and_are_fed_again_only_if_it_changes(api, make, follow):
    job = make.job("train", 2, completions=9)
    for name in "ab":
        api.put(owned(make.pod(name), job, ALL))
    server = await follow()
    await eventually(lambda: gangs(server)["a"].problem, equals="its Job train (batch/v1) does not exist")

    api.put(job)
    await eventually(lambda: gangs(server), equals=dict.fromkeys("ab", Gang("job/train", 2)))
    first = gangs(server)["a"]
    api.put(job | {"status": {"succeeded": 3}})
    store = server.state.cluster.cache.store(JOBS)
    await eventually(lambda: store.get("ml", "train").done, equals=3)
    api.put(owned(make.pod("c"), job, ALL))
    await eventually(lambda: "c" in gangs(server))
    assert all(each is first for each in gangs(server).values())

    api.put(job | {"status": {"succeeded": 8}})
    await eventually(lambda: gangs(server), equals=dict.fromkeys("abc"))
    api.delete(JOBS, "ml", "train")
    await eventually(lambda: all(each and each.problem for each in gangs(server).values()))


async def test_a_kind_is_watched_only_once_a_pod_refers_to_it(api, make, follow):
    owner = make.manifest(STATEFUL_SETS, "db", spec={"replicas": 3, "podManagementPolicy": "Parallel"})
    api.put(owner)
    api.put(owned(make.pod("plain"), owner))
    server = await follow()
    assert api.calls(STATEFUL_SETS) == []
    api.put(owned(make.pod("member"), owner, ALL))
    await eventually(lambda: gangs(server), equals={"plain": None, "member": Gang("statefulset/db", 3)})


@pytest.mark.parametrize(("queue", "expected"), [(True, Gang("train", 3)), (False, None)])
def test_pods_in_files_are_in_gangs_only_with_a_queue(make, tmp_path, queue, expected):
    group = make.manifest(PLUGIN_POD_GROUPS, "train", spec={"minMember": 3})
    file = write(
        tmp_path / "a.json", make.pod("member", labels={"scheduling.x-k8s.io/pod-group": "train"}), group
    )
    state = standalone_state(Settings(options=Options(queue=queue), files=(str(file),)))
    assert [info.pod.gang for info in state.engine.view.pods.values()] == [expected]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ["extender", "--gang-kinds=Job,Deployment"],
            "'Deployment' is unknown; the kinds are JAXJob, Job, JobSet",
        ),
        (["serve", "--gang-kinds=Job"], "--gang-kinds needs --queue"),
    ],
)
def test_a_wrong_use_of_gang_kinds_is_named(arguments, cause):
    result = fairweir(*arguments)
    assert (result.returncode, cause in result.stderr) == (2, True)


async def test_executors_that_are_listed_before_their_driver_join_it(api, make, follow):
    driver = make.pod("z-driver")
    driver["metadata"]["annotations"] = {"fairweir.io/later-requests": "cpu=2"}
    api.put(owned(make.pod("executor"), driver))
    api.put(driver)
    server = await follow()
    await eventually(lambda: gangs(server)["executor"], equals=Gang("pod/z-driver"))
    driver["metadata"]["annotations"] = {}
    api.put(driver)
    await eventually(lambda: gangs(server), equals={"executor": None, "z-driver": None})


async def refusal(server, url, pod):
    pod["metadata"]["uid"] = pod["metadata"]["name"]
    async with server.http.post(f"{url}/filter", json={"Pod": pod, "NodeNames": ["ml-node"]}) as reply:
        return ((await reply.json()).get("FailedAndUnresolvableNodes") or {}).get("ml-node", "")


async def test_a_pod_that_may_be_a_member_waits_until_the_watch_shows_it(make, follow):
    kinds, indexed = frozenset(["Job"]), {"batch.kubernetes.io/job-completion-index": "0"}
    server, job = await follow(gang_kinds=kinds), make.job("train", 2)
    async with serving_extender(server.address, Address("127.0.0.1", 0), False, gang_kinds=kinds) as remote:
        for number, url in enumerate((server.extender_url, f"http://{remote}")):
            member = owned(make.pod(f"member-{number}", labels=indexed), job)
            assert "not all of its pods have been seen yet" in await refusal(server, url, member)
            assert await refusal(server, url, owned(make.pod(f"plain-{number}"), job)) == ""


async def test_without_a_cluster_the_extender_judges_such_a_pod_alone(make):
    async with local_server(state_with()) as server:
        pod = make.pod("member", labels={"scheduling.x-k8s.io/pod-group": "train"})
        assert await refusal(server, server.extender_url, pod) == ""
