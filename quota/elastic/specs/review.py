"""Reviews a change of specs. ApplyQuota, lint, what-if, the webhook and the Events on invalid objects all use this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from quota.elastic.model.spec import BUILT_IN, QuotaSpec
from quota.elastic.specs.change import Change, is_another_object
from quota.elastic.specs.flavors import flavors_in_use, why_emptied
from quota.elastic.specs.tree_rules import NAMED_CHILDREN, ProposedSpecs
from quota.elastic.specs.violations import Rule, Violation, compared_with
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


def review(state: QuotaState, change: Change) -> Steps[list[Violation]]:
    """The rules that the groups which the change touches would break after it. It changes nothing.

    Causes come before their effects, so the first is the one to fix. Say a parent's min is 10 and its children's are 8,
    8 and 8. Lowering one to 2 still breaks the rule on their sum, but by 8 and not 14, so that violation is not new.
    """
    violations = [*_deletion_violations(state, change), *_names_taken(state, change)]
    violations += [
        Violation(flavors_in_use(state)[each.name], f"Flavor {each.name}", why)
        for each in change.flavors or ()
        if (why := why_emptied(state, each))
    ]
    names = list(dict.fromkeys(spec.name for spec in change.specs))
    after = yield from ProposedSpecs(state, change).violations(names)
    if not after:
        return violations
    existing = [name for name in {*names, *(each.group for each in after)} if name in state.groups]
    before = yield from ProposedSpecs(state, Change()).violations(
        [name for name in existing if name not in BUILT_IN]
    )
    return [*violations, *_without_effects_of_cycles(compared_with(after, before))]


def _without_effects_of_cycles(violations: list[Violation]) -> Iterator[Violation]:
    """The groups below a cycle lead into it, and a group on it counts among its own descendants."""
    cycles = {
        each.group: each for each in violations if each.rule is Rule.NO_CYCLE and each.subject == each.group
    }
    for each in violations:
        cause = cycles.get({Rule.NO_CYCLE: each.subject, Rule.MINS_FIT_PARENT: each.group}.get(each.rule, ""))
        if cause is None or cause is each or (each.is_new and not cause.is_new):
            yield each


def review_all(state: QuotaState) -> Steps[list[Violation]]:
    """The rules that the groups which have a place in the tree break as they are.

    A tree's root follows its nodes, so it is no fault that it has shrunk below its children.
    """
    names = [group.name for group in state.tree if group.shares]
    return [
        each
        for each in (yield from ProposedSpecs(state, Change()).violations(names))
        if not (each.rule is Rule.MINS_FIT_PARENT and each.group in state.tree.tree_tops)
    ]


def doubted_by(state: QuotaState, violations: Iterable[Violation]) -> dict[str, str]:
    """By group: why its limits are in doubt, given `review_all`'s violations. A claim that loses changes no limit."""
    broken = {group.name: group.placement_error for group in state.tree if group.placement_error}
    for each in violations:
        if each.rule is not Rule.CLAIMED_ONCE:
            broken.setdefault(each.group, each.text)
    return broken


def _deletion_violations(state: QuotaState, change: Change) -> Iterator[Violation]:
    given = {spec.name for spec in change.specs}
    for name in sorted(change.deleted):
        children = {child.name for child in state.tree.children(name)} - change.deleted - given
        if name in (*BUILT_IN, "root"):
            yield Violation(name, "delete", "it is built in", Rule.NOT_IN_USE, "is built in")
        elif name not in state.groups:
            yield Violation(name, "delete", "there is no such group", Rule.EXISTS, name)
        elif children and name not in given:
            why = f"has children: {', '.join(sorted(children)[:NAMED_CHILDREN])}"
            yield Violation(name, "delete", f"it {why}", Rule.NOT_IN_USE, why)


def repeated_names(specs: Sequence[QuotaSpec]) -> dict[int, int]:
    """By position: the specs whose name an earlier one has, and where that is. The first keeps the name."""
    first: dict[str, int] = {}
    return {at: first[spec.name] for at, spec in enumerate(specs) if first.setdefault(spec.name, at) != at}


def names_given_twice(specs: Sequence[QuotaSpec]) -> list[Violation]:
    problem = "two groups have this name; it must be unique in the cluster"
    return [Violation(specs[at].name, "name", problem) for at in repeated_names(specs)]


def _names_taken(state: QuotaState, change: Change) -> Iterator[Violation]:
    yield from names_given_twice(change.specs)
    for spec in change.specs if change.is_of_objects else ():
        old = None if spec.name in change.deleted or spec.name in BUILT_IN else state.tree.spec(spec.name)
        if old and is_another_object(old, spec):
            owner = "a QuotaGroup" if old.is_quota_group else f"an ElasticQuota in namespace {old.namespace}"
            yield Violation(spec.name, "name", f"{owner} has this name")
