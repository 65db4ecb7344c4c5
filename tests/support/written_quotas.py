"""Seeded files of quotas as people write them: some that kubectl applies, and some that it does not."""

import json
import random

import yaml

ELASTIC = ("scheduling.sigs.k8s.io/v1alpha1", "ElasticQuota", "max")
RESOURCE = ("v1", "ResourceQuota", "hard")
GROUP = ("fairweir.io/v1alpha1", "QuotaGroup", "max")
FLAVOR = ("fairweir.io/v1alpha1", "Flavor", "capacity")

SCALARS = [
    *("true", "'true'", "False", "yes", "n", "off", "1", "'1'", "1.10", "1e3", "0x1F", "010", "1_0", "null"),
    *(
        "~",
        "''",
        "2024-01-02",
        "1:30",
        "1e999",
        ".inf",
        "'.inf'",
        ".NaN",
        "!!str 1",
        "!!int x",
        "!Ref 1",
        "[a]",
    ),
    *("{a: b}", "a b", "a/b", "-a", "a.", "A_b.c-d", "é", "a" * 63, "a" * 64, '"a\\n"', "!!binary x", "inf"),
]
KEYS = [
    *(
        "a",
        "A.b_c",
        "a b",
        "-a",
        "a/b/c",
        "/a",
        "a/",
        "Example.com/a",
        "example.com/A",
        "a_b/c",
        "a..b/c",
        "''",
    ),
    *("null", "on", "1.10", "a" * 63, "a" * 64, "a" * 253 + "/a", "a" * 254 + "/a", "é"),
]
NAMES = ["ID.a", "ID_a", "IDA", "ID-", "ID..a", "ID.-a", "0ID", "ID:a", "ID" + "a" * 247, "ID" + "a" * 248]
AMOUNTS = [
    *("13.5", "'13.5'", "0.5", "500m", ".5", "3.0", "3.", "1e3", "1e-3", "'1e-3'", "+1", "'+1'", "0", "-0"),
    *("'-0'", "-0.0", "-1", "1Gi", "1.5Gi", "1K", "4GB"),
    *("9007199254740993", "1e999", "true", "null", "''", "' 1'", "'.e3'", "0.9999", "1.0001", "[1]"),
]
HUGE = ["1e18", "1e19", "'1e19'", "9223372036854775807", "1E"]
RESOURCES = [
    *("cpu", "pods", "gpu", "CPU", "storage", "requests.storage", "limits.storage", "nvidia.com/gpu", "a b"),
    *(
        "requests.nvidia.com/gpu",
        "limits.nvidia.com/gpu",
        "count/jobs.batch",
        "hugepages-2Mi",
        "requests.pods",
    ),
    *("limits.hugepages-2Mi", "requests.hugepages-1Gi", "services.nodeports", "kubernetes.io/batch-cpu"),
    *("gold.storageclass.storage.k8s.io/requests.storage", "Nvidia.com/gpu", "limits.ephemeral-storage"),
]
_OWNER = "apiVersion: v1, kind: Node, name: a"
METADATA = [
    *(f"{field}: {{a: {value}}}" for field in ("labels", "annotations") for value in SCALARS),
    *(f"{field}: {{{key}: a}}" for field in ("labels", "annotations") for key in KEYS),
    *(f"annotations: {{a: {'x' * size}}}" for size in (120_000, 140_000)),
    *(f"namespace: {each}" for each in ("default", "''", "Default", "a.b", "a" * 64, "1", "null")),
    *(f"generateName: {each}" for each in ("a-", "a", "A-", "-", "a.", "1", "''")),
    *(f"generation: {each}" for each in ("1", "-1", "'1'", "1.5", "2.0")),
    *(f"{field}: {each}" for field in ("uid", "resourceVersion", "selfLink") for each in ("5", "'5'")),
    *(
        f"creationTimestamp: {each}"
        for each in ("null", "2026-01-01", "'2026-01-01 00:00:00Z'", "2026-01-01T00:00:00.5+01:00")
    ),
    *(
        f"finalizers: {each}"
        for each in (
            "[a]",
            "[a.b/c]",
            "[a b]",
            "[1]",
            "[null]",
            "a",
            "[orphan]",
            "[orphan, foregroundDeletion]",
        )
    ),
    *(
        f"ownerReferences: [{each}]"
        for each in (
            *(f"{{{_OWNER}{more}}}" for more in ("", ", uid: a", ", uid: 1", ", uid: a, x: 1")),
            f"{{{_OWNER}, uid: a, blockOwnerDeletion: 'true'}}",
            f"{{{_OWNER}, uid: a, controller: true}}, {{{_OWNER}, uid: b, controller: true}}",
            f"{{{_OWNER}, uid: a, controller: true}}, {{{_OWNER}, uid: b}}",
            "{apiVersion: v1, kind: Event, name: a, uid: a}",
            "{apiVersion: a/b/c, kind: Node, name: a, uid: a}",
            "null",
        )
    ),
    *(f"managedFields: {each}" for each in ("[]", "a", "[{manager: a}]", "[{x: 1}]", "[{time: 1}]")),
    *("clusterName: a", "label: {}", "labels: []", "labels:", "deletionGracePeriodSeconds: 1", "name: again"),
]
_SELECT = "scopeSelector: {{matchExpressions: [{{scopeName: {}, operator: {}}}]}}".format
SPECS = [
    *(f"min: {each}" for each in ("{cpu: 0.5}", "{cpu: 1}", "null", "[]", "{}")),
    *(f"scopes: [{each}]" for each in ("Terminating", "BestEffort", "Other", "null", "1", "")),
    "scopes: [Terminating, NotTerminating]",
    *(_SELECT("PriorityClass", each) for each in ("In", "Exists", "In, values: [a]", "In, values: [1]")),
    *(_SELECT("Terminating", "DoesNotExist"), "scopeSelector: {matchExpressions: [null]}", "weight: 1"),
]
TOPS = [
    *(f"status: {{used: {{cpu: {each}}}}}" for each in ("1", "0.5", "'-1'", "-1", "500m")),
    *("status: {}", "status:", "status: {x: 1}", "status: {hard: {cpu: 1}}", "status: a", "data: {}"),
]


def quota(kind=ELASTIC, name="ID", metadata="", limit="cpu: 8", spec="", top=""):
    version, kind_name, field = kind
    return (
        f"apiVersion: {version}\nkind: {kind_name}\nmetadata:\n  name: {name}\n  {metadata}\n"
        f"spec:\n  {field}: {{{limit}}}\n  {spec}\n{top}\n"
    )


PARTS = {
    "name": [*NAMES, "true", "1"],
    "metadata": METADATA,
    "limit": [
        *(f"nvidia.com/gpu: {amount}" for amount in AMOUNTS),
        *(f"memory: {amount}" for amount in HUGE),
        *(f"{resource}: {amount}" for resource in RESOURCES for amount in (1, "500m")),
    ],
    "spec": SPECS,
    "top": TOPS,
}


def objects():
    """Each part by itself, so that no mistake hides behind another.

    kubectl is slow over a built-in kind, so a ResourceQuota gets only the metadata that has other rules there.
    """
    yield quota().replace("name:", "generateName:")
    for part, choices in PARTS.items():
        for choice in choices:
            yield quota(ELASTIC, **{part: choice})
            if part not in ("name", "metadata") or choice.startswith(("finalizers", "generation")):
                yield quota(RESOURCE, **{part: choice})


_EXPRESSION = "namespaceSelector: {{matchExpressions: [{}]}}".format
GROUP_SPECS = [
    *(f"min: {{cpu: {each}}}" for each in ("8", "9", "8000m", "8001m", "'1e1'", "0.5", "'1e100'", "'0e100'")),
    *(
        f"{field}: {{cpu: {each}}}"
        for field in ("weight", "lendingLimit")
        for each in ("0", "-1", "1.5", "x")
    ),
    *(f"weight: {{{', '.join(f'r{n}: 1' for n in range(count))}}}" for count in (128, 129)),
    *(f"weight: {{{name}: 1}}" for name in ("nvidia.com/gpu@h100", "é", "a b")),
    *(f"parent: {each}" for each in ("root", "''", "null", "[a]")),
    *(
        f"namespaces: {each}"
        for each in ("[a, b]", "[a, a]", "[A]", "[a.b]", "[1]", "['1']", "[null]", "[]", "a")
    ),
    *(
        f"reserveAfter: {each}"
        for each in ("0s", "0", "'0'", "1h30m", "1.5h", "never", "Never", "''", "-1s", "1s" * 33)
    ),
    *(f"minRuntime: {each}" for each in ("15m", "0s", "15", "never", "''")),
    *(
        f"budget: {{period: {each}, hours: {{cpu: 1}}}}"
        for each in ("Day", "Month", "day", "Year", "1", "null")
    ),
    *(
        f"budget: {{period: Week, hours: {each}}}"
        for each in ("{}", "1", "{cpu: -1}", "{cpu: 0.5}", "{cpu: 500m}")
    ),
    *(
        f"budget: {each}"
        for each in ("{}", "null", "1", "{period: Day}", "{period: Day, hours: {cpu: 1}, x: 1}")
    ),
    *(f"namespaceSelector: {each}" for each in ("{}", "null", "{a: b}", "{matchLabel: {a: b}}", "a")),
    *(
        f"namespaceSelector: {{matchLabels: {{a: {each}}}}}"
        for each in ("b", "true", "1", "''", "a b", "null")
    ),
    *(
        _EXPRESSION(f"{{key: a, operator: {operator}{values}}}")
        for operator in ("In", "Exists", "Gt")
        for values in ("", ", values: []", ", values: [b]", ", values: [1]", ", value: [b]")
    ),
    *map(_EXPRESSION, ("null", "{operator: Exists}", ", ".join(["{key: a, operator: Exists}"] * 65))),
    *("minRuntime: 1m", "lendinglimit: {cpu: 1}"),
]


def groups():
    yield from (quota(GROUP, spec=each) for each in GROUP_SPECS)
    yield from (quota(GROUP, limit=f"nvidia.com/gpu: {each}") for each in (*AMOUNTS, *HUGE))
    yield from (quota(GROUP, top=each) for each in TOPS)
    yield from (
        quota(GROUP, metadata=each) for each in METADATA if each.startswith(("namespace", "generation"))
    )


FLAVOR_SPECS = [
    *(f"order: {each}" for each in ("1", "-1", "'1'", "1.5", "2147483647", "2147483648", "null")),
    *(f"nodeLabels: {{a: {each}}}" for each in ("b", "true", "1", "''", "a b", "null", "a" * 63, "a" * 64)),
    *(f"nodeLabels: {{{each}: b}}" for each in KEYS),
    *(f"nodeLabels: {{{', '.join(f'l{n}: a' for n in range(count))}}}" for count in (0, 32, 33)),
    *("nodeLabels: a", "nodeSelector: {a: b}"),
]


def flavors():
    yield from (quota(FLAVOR, spec=each) for each in FLAVOR_SPECS)
    yield from (quota(FLAVOR, limit=f"nvidia.com/gpu: {each}") for each in AMOUNTS)
    yield from (quota(FLAVOR, limit=f"{each}: 1") for each in ("nvidia.com/gpu@h100", "é"))
    yield from (quota(FLAVOR, name=each) for each in (*NAMES, "ID" + "a" * 57, "ID" + "a" * 58))
    yield from (quota(FLAVOR, top=each) for each in TOPS)


def mixtures(count):
    chance = random.Random(0)
    for _ in range(count):
        parts = {part: chance.choice(PARTS[part]) for part in chance.sample(sorted(PARTS), 2)}
        yield quota(chance.choice([ELASTIC, RESOURCE]), **parts)


def dialects():
    """Ways to save two sound quotas, each as its text and encoding."""
    one, two = quota(name="ID-a"), quota(name="ID-b")
    both, items = f"{one}---\n{two}", [yaml.safe_load(one), yaml.safe_load(two)]
    bare = [{key: item[key] for key in ("metadata", "spec")} for item in items]
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    typed = {"apiVersion": ELASTIC[0], "kind": "ElasticQuotaList"}
    lines = [json.dumps(item) for item in items]
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"):
        yield f"# é\n{both}", encoding
    texts = [
        *(both.replace("\n", end) for end in ("\n", "\r\n", "\r", "\r\r\n")),
        *(
            one + gap + two
            for gap in ("\ufeff---\n", "---\n\ufeff", "...\n---\n", "--- # a\n", "--- !!map\n")
        ),
        *(
            start + both
            for start in ("---\n", "---\n\ufeff", "# \ufeff\n", "%YAML 1.1\n---\n", "# a\n---\n---\n")
        ),
        *(f"{both}---\n{end}\n" for end in ("", "null", "{}", "[]")),
        *(gap.join(lines) for gap in ("", "\n", "\r")),
        *(gap + gap.join(lines) for gap in ("\n---\n", "\n--- ")),
        both.replace("spec:", "\ufeffspec:"),
        *(
            dump(value)
            for dump in (json.dumps, yaml.safe_dump)
            for value in (
                *(items, listed, {"kind": "List", "items": items}, listed | {"apiVersion": "a/v9"}),
                *(listed | {"items": each} for each in ([listed], [*items, None], [*items, {}])),
                *(listed | {"metadata": each} for each in ({"resourceVersion": ""}, {"labels": {"a": 1}})),
                *(
                    typed | {"items": each}
                    for each in (items, bare, [b | {"kind": ELASTIC[1]} for b in bare])
                ),
            )
        ),
        *(f"{both}---\n{json.dumps(listed | {'items': each})}" for each in (None, [])),
    ]
    yield from ((text, "utf-8") for text in texts)
