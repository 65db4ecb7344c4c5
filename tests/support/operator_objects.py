"""Manifests of the operators' kinds, written as their projects' examples are."""


def template(gpus=0, **spec):
    resources = {"limits": {"nvidia.com/gpu": gpus}} if gpus else {"requests": {"cpu": 1}}
    return {"spec": {"containers": [{"name": "main", "image": "train:1", "resources": resources}], **spec}}


def custom(api_version, kind, **spec):
    metadata = {"name": kind.lower(), "namespace": "team"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def training(kind, field, version="v1", first="Master", workers=5, **spec):
    roles = {first: {"template": template()}, "Worker": {"replicas": workers, "template": template(8)}}
    return custom(f"kubeflow.org/{version}", kind, **{field: roles}, **spec)


def ray_spec(**group):
    workers = {"groupName": "gpu", "replicas": 5, "template": template(8), **group}
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}


def spark(driver=(), executor=(), **spec):
    roles = {"driver": dict(driver), "executor": dict(executor)}
    return custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", **roles, **spec)


def _replicated(name, replicas, **job):
    return {"name": name, "replicas": replicas, "template": {"spec": job}}


FORTY_GPUS = [
    training("PyTorchJob", "pytorchReplicaSpecs"),
    training("TFJob", "tfReplicaSpecs", first="Chief"),
    training("XGBoostJob", "xgbReplicaSpecs"),
    training("PaddleJob", "paddleReplicaSpecs"),
    training("JAXJob", "jaxReplicaSpecs"),
    training("MXJob", "mxReplicaSpecs", first="Scheduler"),
    training("MPIJob", "mpiReplicaSpecs", first="Launcher"),
    training("MPIJob", "mpiReplicaSpecs", "v2beta1", first="Launcher"),
    custom("ray.io/v1", "RayCluster", **ray_spec()),
    custom("ray.io/v1", "RayJob", rayClusterSpec=ray_spec()),
    custom(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        replicatedJobs=[
            _replicated("driver", 1, template=template()),
            _replicated("workers", 2, parallelism=8, completions=5, template=template(4)),
        ],
    ),
    custom(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        replicas=2,
        leaderWorkerTemplate={"size": 5, "workerTemplate": template(4)},
    ),
    spark(executor={"instances": 10, "gpu": {"name": "nvidia.com/gpu", "quantity": 4}}),
]
"""One of each kind. Each needs 40 GPUs."""
