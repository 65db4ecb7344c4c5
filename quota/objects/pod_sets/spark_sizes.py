"""How many executors Spark starts, and what it asks for in the container of a driver or an executor."""

from __future__ import annotations

import re
from collections.abc import Mapping

from quota.objects.decode import ObjectError
from quota.objects.meta import Record
from quota.objects.pod import ResourceRequirements
from quota.resources import ResourceList

READ_PROPERTIES = re.compile(
    r"spark\.(driver|executor)\.(cores|memory|memoryOverhead|memoryOverheadFactor)"
    r"|spark\.kubernetes\.((driver|executor)\.(request|limit)\.cores|memoryOverheadFactor)"
    r"|spark\.executor\.(instances|pyspark\.memory)|spark\.memory\.offHeap\.(enabled|size)"
    r"|spark\.dynamicAllocation\.(enabled|initialExecutors|minExecutors)"
)
_SIZE = re.compile(r"([0-9]{1,18})(b|[kmgtp]b?)?")
_FACTOR = re.compile(r"[0-9]{1,3}(\.[0-9]*)?|\.[0-9]+")
_LEAST_OVERHEAD = 384
"""MiB."""


class Gpu(Record):
    name: str = ""
    quantity: int = 0


class Sizes(Record):
    cores: int | str | None = None
    core_request: str = ""
    core_limit: str = ""
    memory: str = ""
    memory_overhead: str = ""
    memory_limit: str = ""
    gpu: Gpu = Gpu()


def executor_count(properties: Mapping[str, str]) -> int:
    def number(key: str, default: str) -> int:
        if not re.fullmatch("[0-9]{1,10}", text := properties.get(key, default)):
            raise ObjectError(f"{key}: expected a whole number, got {text[:40]!r}")
        return int(text)

    if properties.get("spark.dynamicAllocation.enabled", "").lower() != "true":
        return number("spark.executor.instances", "1")
    keys = "executor.instances", "dynamicAllocation.initialExecutors", "dynamicAllocation.minExecutors"
    return max(number(f"spark.{key}", "0") for key in keys)


def resources_of(
    role: str, sizes: Sizes, language: str, properties: Mapping[str, str], base: ResourceRequirements
) -> ResourceRequirements:
    cores = sizes.cores or properties.get(f"spark.{role}.cores", "1")
    cpu = sizes.core_request or properties.get(f"spark.kubernetes.{role}.request.cores") or str(cores)
    memory = f"{_memory(role, sizes, language, properties)}Mi"
    limits = {
        "memory": f"{_mebibytes('memoryLimit', sizes.memory_limit)}Mi" if sizes.memory_limit else memory
    }
    if cpu_limit := sizes.core_limit or properties.get(f"spark.kubernetes.{role}.limit.cores"):
        limits["cpu"] = cpu_limit
    if sizes.gpu.name and sizes.gpu.quantity > 0:
        limits[sizes.gpu.name] = str(sizes.gpu.quantity)
    try:
        return ResourceRequirements(
            requests=ResourceList({**base.requests, "cpu": cpu, "memory": memory}),
            limits=ResourceList({**base.limits, **limits}),
        )
    except ValueError as error:
        raise ObjectError(f"{role}: {error}") from None


def _memory(role: str, sizes: Sizes, language: str, properties: Mapping[str, str]) -> int:
    """In MiB. A heap of 4g comes to 4096 + 409 in Scala, and to 4096 + 1638 in Python."""
    total = _mebibytes(f"{role}.memory", sizes.memory or properties.get(f"spark.{role}.memory", "1g"))
    if overhead := sizes.memory_overhead or properties.get(f"spark.{role}.memoryOverhead"):
        total += _mebibytes(f"{role}.memoryOverhead", overhead)
    else:
        usual = "0.1" if language in ("Java", "Scala") else "0.4"
        factor = properties.get("spark.kubernetes.memoryOverheadFactor", usual)
        factor = properties.get(f"spark.{role}.memoryOverheadFactor", factor)
        if not _FACTOR.fullmatch(factor):
            raise ObjectError(f"memoryOverheadFactor: expected a number such as 0.1, got {factor[:40]!r}")
        total += max(int(total * float(factor)), _LEAST_OVERHEAD)
    if role == "executor" and language == "Python":
        total += _mebibytes("pyspark.memory", properties.get("spark.executor.pyspark.memory", "0"))
    if role == "executor" and properties.get("spark.memory.offHeap.enabled", "").lower() == "true":
        total += _mebibytes("offHeap.size", properties.get("spark.memory.offHeap.size", "0"), bare="b")
    return total


def _mebibytes(field: str, text: str, bare: str = "m") -> int:
    """Spark's units are Java's, in which `m` is 1024 `k`. `bare` is the unit of a number that has none."""
    size = _SIZE.fullmatch(text.strip().lower())
    if size is None:
        raise ObjectError(f"{field}: expected a size such as 512m or 4g, got {text[:40]!r}")
    return int(size[1]) << 10 * "bkmgtp".index((size[2] or bare)[0]) >> 20
