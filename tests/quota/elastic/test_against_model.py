"""After every step of a random history, the engine says what the naive model says."""

import os
import random
from dataclasses import replace as edited

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, SYSTEM, GroupQuotaManager, Options, QuotaError, QuotaPod, QuotaSpec
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.pod import PodInfo, PodState, charge_of
from tests.support.inside import state_of
from tests.support.naive_model import FIELDS, NaiveModel

GROUPS, NODES, NAMESPACES = "abcdef", ("n1", "n2", "n3"), ("a", "b", "x", "kube-system")
RESOURCES = ("cpu", "gpu", "memory")
# A step is drawn from one seed: values that Hypothesis draws one by one are mostly too plain to contend.
dice = st.integers(0, 2**32).map(random.Random)


def amounts(rng, most, chance=0.75, least=0):
    return ResourceList.from_amounts(
        {name: rng.randint(least, most) for name in RESOURCES if rng.random() < chance}
    )


def random_options(rng, in_cluster):
    return Options(
        scale_min=rng.random() < 0.7,
        check_parent=rng.random() < 0.7,
        guarantee_usage=rng.random() < 0.25,
        default_max=amounts(rng, 8, 0.2),
        in_cluster=in_cluster,
        system_namespaces=frozenset({"kube-system"}) if rng.random() < 0.3 else None,
        restrict_namespaces=rng.random() < 0.15,
        require_group=rng.random() < 0.15,
    )


def random_spec(rng, name, lenient):
    earlier = GROUPS[: GROUPS.index(name)]
    parent = rng.choice([*GROUPS, DEFAULT] if rng.random() < 0.12 else [ROOT, ROOT, *earlier])
    ceiling = amounts(rng, 24, 0.85, -1 if lenient else 4)
    tree = rng.choice("tu") if rng.random() < 0.15 else ""
    return QuotaSpec(
        name,
        parent=parent,
        is_parent=rng.random() < 0.9,
        min=amounts(rng, 9 if lenient or parent == ROOT else 3).mask(RESOURCES if lenient else ceiling),
        max=ceiling,
        no_ceiling=tuple(name for name in RESOURCES if name not in ceiling and rng.random() < 0.15),
        shared_weight=amounts(rng, 3, rng.choice([0, 0.9])),
        allow_lent_resource=rng.random() < 0.75,
        namespaces=tuple(name for name in NAMESPACES if rng.random() < 0.15),
        namespace=rng.choice(NAMESPACES),
        force=rng.random() < 0.3,
        tree=tree,
        tree_capacity=amounts(rng, 15) if tree and rng.random() < 0.8 else None,
        tree_is_extra=rng.random() < 0.5,
        created=rng.randrange(3),
        lending_limit=amounts(rng, 3, rng.choice([0, 0.7])),
    )


def random_pod(rng):
    return QuotaPod(
        f"p{rng.randrange(16)}",
        namespace=rng.choice(NAMESPACES),
        quota=rng.choice([*GROUPS, *GROUPS, "", "", "", DEFAULT, SYSTEM, "missing"]),
        requests=amounts(rng, rng.choice([2, 5, 12]), 0.6),
        non_preemptible=rng.random() < 0.2,
        schedulable=rng.random() < 0.93,
        terminates_at=9.0 if rng.random() < 0.05 else None,
    )


def figures(manager):
    summaries = {name: manager.get_quota(name, include_pods=True) for name in manager.quota_names()}
    return {
        name: {key: {r: n for r, n in getattr(each, key).amounts.items() if n} for key in FIELDS}
        | {"pods": {key: pod.is_assigned for key, pod in each.pod_cache.items()}}
        | {"problem": each.problem, "tree": each.tree}
        for name, each in summaries.items()
    }


class Standalone(RuleBasedStateMachine):
    """The manager's own calls, which refuse invalid specs."""

    in_cluster = False

    @initialize(rng=dice)
    def start(self, rng):
        options = random_options(rng, self.in_cluster)
        self.manager, self.model = GroupQuotaManager(options), NaiveModel(options)
        self.state = state_of(self.manager)
        for _ in range(3):
            self.change_capacity(rng)
        for name in GROUPS * (1 if self.in_cluster else 3):
            self.put(random_spec(rng, name, self.in_cluster))
        for _ in range(10):
            self.apply_pod(rng)

    def put(self, spec):
        try:
            self.manager.apply_quota(spec)
        except QuotaError:
            return
        self.model.specs[spec.name] = spec

    def some_pod(self, rng):
        known = list((self.model.pods | self.model.held).values())
        return replace(rng.choice(known), node_name="") if known and rng.random() < 0.6 else random_pod(rng)

    @rule(rng=dice)
    def change_capacity(self, rng):
        self.model.capacity = amounts(rng, 40, 0.95)
        self.manager.set_capacity(self.model.capacity)

    @rule(rng=dice)
    def edit_group(self, rng):
        spec = random_spec(rng, rng.choice(GROUPS), self.in_cluster)
        if spec.name in self.model.specs and rng.random() < 0.7:
            key = rng.choice(list(QuotaSpec.__dataclass_fields__))
            spec = edited(self.model.specs[spec.name], **{key: getattr(spec, key)})
        self.put(spec)

    @rule(name=st.sampled_from(GROUPS))
    def delete_group(self, name):
        try:
            (self.state.remove_quota if self.in_cluster else self.manager.delete_quota)(name)
        except (QuotaError, KeyError):
            assert name not in self.model.specs or any(s.parent == name for s in self.model.specs.values())
            return
        del self.model.specs[name]
        self.model.faulty.discard(name)

    @rule(rng=dice)
    def apply_pod(self, rng):
        pod = replace(random_pod(rng), node_name=rng.choice(NODES) if rng.random() < 0.4 else "")
        self.manager.apply_pod(pod)
        if pod.uid in self.model.pods and not pod.node_name:
            pod = replace(pod, node_name=self.model.pods[pod.uid].node_name)
        self.model.pods[pod.uid] = pod
        if self.model.held.pop(pod.uid, None) and not pod.node_name:
            self.model.held[pod.uid] = pod

    @rule(rng=dice)
    def delete_pod(self, rng):
        uid = self.some_pod(rng).uid
        self.manager.delete_pod(uid)
        self.model.pods.pop(uid, None)
        self.model.held.pop(uid, None)

    @rule(rng=dice)
    def ask_and_reserve(self, rng):
        for _ in range(4):
            pod, before = self.some_pod(rng), figures(self.manager)
            expected, decision = self.model.verdict(pod), self.manager.pre_filter(pod)
            assert (decision.fits, tuple(decision.exceeded), decision.reason.never) == (
                expected.fits,
                expected.exceeded,
                expected.never,
            )
            assert not expected.barred or decision.reason.value == expected.barred
            assert all(resource in decision.message for resource in expected.exceeded)
            assert figures(self.manager) == before
            assert self.manager.reserve(pod) == decision
            if not decision.fits:
                assert figures(self.manager) == before
            elif not (pod.uid in self.model.pods and self.model.pods[pod.uid].node_name):
                is_new = pod.uid not in self.model.held
                self.model.held[pod.uid] = pod
                if is_new:
                    self.assert_within_limits(pod)

    def assert_within_limits(self, pod):
        name, options = self.model.group_of(pod)[0], self.model.options
        for resource, own in self.model.shares().get(name, {}).items():
            if pod.requests.amounts.get(resource):
                for level in own.path() if options.check_parent else [own]:
                    assert level.used <= level.runtime
                    assert level.used <= max(level.max, level.guaranteed)

    @rule(rng=dice, binds=st.booleans())
    def end_hold(self, rng, binds):
        uid = rng.choice([*self.model.held, self.some_pod(rng).uid])
        pod = self.model.held.pop(uid, None) or self.model.pods.get(uid)
        if binds and pod:
            self.manager.post_bind(uid, "n1")
            self.model.pods[uid] = replace(pod, node_name=pod.node_name or "n1")
        else:
            self.manager.unreserve(uid)

    @rule(rng=dice)
    def rebuild_in_another_order(self, rng):
        other, model = GroupQuotaManager(self.model.options), self.model
        inner = state_of(other)
        events = [(inner.put_quota, s, "bad" * (s.name in model.faulty)) for s in model.specs.values()]
        events += [(inner.put_node, name, node) for name, node in model.nodes.items()]
        events += [(other.set_capacity, model.capacity)] * (model.capacity is not None)
        for uid, pod in (model.pods | model.held).items():
            held = PodInfo(pod, PodState.HELD, pod, charge_of(pod))
            events.append((inner.pods.add, held) if uid in model.held else (other.apply_pod, pod))
        rng.shuffle(events)
        for call, *arguments in events:
            call(*arguments)
        assert figures(other) == figures(self.manager)

    @invariant()
    def agrees_with_the_model(self):
        model, actual = self.model, figures(self.manager)
        pods = (model.pods | model.held).values()
        homes = {pod.uid: model.group_of(pod)[0] for pod in pods}
        expected = model.summaries()
        assert actual.keys() == expected.keys()
        for name, fields in expected.items():
            unplaced = name in model.specs and not model.chain(name)
            for key in fields.keys() - ({"min", "max"} if unplaced else set()):
                assert actual[name][key] == fields[key], (name, key)
            assert bool(actual[name]["problem"]) == unplaced
            assert actual[name]["tree"] == model.tree_of(name)
            assert actual[name]["pods"] == {
                pod.key: bool(pod.node_name) or pod.uid in model.held
                for pod in pods
                if homes[pod.uid] == name
            }

    @invariant()
    def no_unit_is_lost_or_made(self):
        options, accounts = self.model.options, [a for g in self.state.tree for a in g.accounts.values()]
        for parent in {account.parent for account in accounts if account.path}:
            children = [account for account in accounts if account.path and account.parent is parent]
            dealt = sum(child.runtime() for child in children)
            if any(child.weight and child.runtime() < child.capped_request for child in children):
                assert dealt >= parent.runtime()
            if options.scale_min and not options.guarantee_usage:
                assert dealt <= parent.runtime()


class InCluster(Standalone):
    """Objects as a cluster delivers them: valid or not, with the capacity following the nodes."""

    in_cluster = True

    def put(self, spec, fault=""):
        self.state.put_quota(spec, fault)
        self.model.specs[spec.name] = spec
        (self.model.faulty.add if fault else self.model.faulty.discard)(spec.name)

    @rule(name=st.sampled_from(GROUPS), fault=st.sampled_from(["bad", "", ""]))
    def break_or_mend_group(self, name, fault):
        if name in self.model.specs:
            self.put(self.model.specs[name], fault)

    @rule(rng=dice)
    def change_capacity(self, rng):
        name = rng.choice(NODES)
        node = NodeInfo(name, amounts(rng, 16, 0.9, 3), in_service=rng.random() < 0.8)
        self.model.nodes[name] = node
        if rng.random() < 0.15:
            del self.model.nodes[name]
        self.state.put_node(name, self.model.nodes.get(name))


TestStandalone, TestInCluster = Standalone.TestCase, InCluster.TestCase
TestStandalone.settings = TestInCluster.settings = settings(
    max_examples=int(os.environ.get("FAIRWEIR_TEST_HISTORIES", "30")),
    stateful_step_count=30,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
