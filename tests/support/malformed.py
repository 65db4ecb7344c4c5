"""Seeded ways to spoil a JSON document, a protobuf message and plain bytes."""

import copy
import json

from google.protobuf.descriptor import FieldDescriptor

TEXTS = [
    *(
        "",
        " ",
        "root",
        "team",
        "org",
        "held",
        "bound",
        "waiting",
        "node",
        "a/b",
        "..",
        "%s{0}",
        "\x00",
        "\n\x1b[2J",
    ),
    *(
        "koordinator-root-quota",
        "koordinator-default-quota",
        "koordinator-system-quota",
        "cpu",
        "pods",
        "after:",
    ),
    *("é\u202e😀", "x" * 513, "😀" * 512, "y" * 70_000, "{", "[]", "null", "- a: &a [*a]", "[" * 5000),
]
QUANTITIES = [
    "1",
    "0",
    "-1",
    "1e100",
    "1e101",
    "9" * 128,
    "1e-100",
    "8Ei",
    "NaN",
    "inf",
    "1K",
    "0x10",
    "\uff11",
    "",
]
OBJECTS = [
    {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "team"},
        "spec": {"containers": []},
    },
    {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": "team", "namespace": "team"},
        "spec": {"min": {"cpu": "1"}, "max": {"cpu": "4"}},
    },
]
_VALUES = [None, True, 0, -1, 2**31, 2**64, 10**400, 1.5, 1e308, [], {}, [None], {"": None}, "\ud800"]
_TIMES = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "2026-01-01T00:00:00"]


def spoil_bytes(chance, data: bytes) -> bytes:
    at = chance.randrange(len(data) + 1)
    noise = chance.randbytes(chance.randint(1, 12))
    return chance.choice(
        [noise, data[:at], data[:at] + noise + data[at:], data[:at] + noise[:1] + data[at + 1 :]]
    )


def spoil_json(chance, document) -> bytes:
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, 3)):
        if not (places := list(_places(document))):
            break
        holder, key = chance.choice(places)
        if chance.random() < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(chance.choice([_VALUES, TEXTS, QUANTITIES, _TIMES])))
    return json.dumps(document).encode()


def _places(value):
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from _places(value[key])


def fill(chance, message, depth=0):
    """Give most of a message's fields a value that is well typed and may be anything else."""
    for field in message.DESCRIPTOR.fields:
        if chance.random() < 0.35 or depth > 4:
            continue
        count, current = chance.randint(0, 3), getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = field.message_type.fields_by_name["value"]
            for _ in range(count):
                key = chance.choice(["cpu", "cpu", "memory", chance.choice(TEXTS)])
                if value.message_type:
                    fill(chance, current[key], depth + 1)
                else:
                    is_text = value.type == FieldDescriptor.TYPE_STRING
                    current[key] = chance.choice(QUANTITIES) if is_text else _scalar(chance, value)
        elif field.message_type:
            for child in [current.add() for _ in range(count)] if hasattr(current, "add") else [current]:
                fill(chance, child, depth + 1)
        elif hasattr(current, "extend"):
            current.extend(_scalar(chance, field) for _ in range(count))
        else:
            setattr(message, field.name, _scalar(chance, field))
    return message


def _scalar(chance, field):
    if field.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        if field.type == FieldDescriptor.TYPE_BYTES or "json" in field.name:
            data = spoil_json(chance, chance.choice(OBJECTS))
            return data if field.type == FieldDescriptor.TYPE_BYTES else data.decode()
        return chance.choice(TEXTS)
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        return chance.random() < 0.5
    if field.cpp_type in (FieldDescriptor.CPPTYPE_DOUBLE, FieldDescriptor.CPPTYPE_FLOAT):
        return chance.choice([0.0, -1.0, 1e30, float("nan"), float("inf")])
    unsigned = field.cpp_type in (FieldDescriptor.CPPTYPE_UINT32, FieldDescriptor.CPPTYPE_UINT64)
    return chance.choice([0, 1, 2**31 - 1, *(() if unsigned else (-1, -(2**31)))])
