# The set-up for a GPU cluster that several teams share. See "GPU clusters" in docs/install.md.

serve:
  # Evict borrowers when a group wants its guarantee back.
  reclaim: "on"
  # Let pods use the GPUs that shares leave idle.
  backfill: true
  # A distributed job starts whole, or holds nothing. Job is left out, since many Indexed Jobs are sweeps.
  gangKinds:
    [JAXJob, JobSet, LeaderWorkerSet, MPIJob, MXJob, PaddleJob,
     PyTorchJob, RayCluster, TFJob, TrainJob, XGBoostJob]
  # A pod may name only its own namespace's group, or one below it, and waits if it has no group.
  restrictNamespaces: true
  requireGroup: true
  # Only these namespaces may name the system group, which has no ceiling.
  systemNamespace: [kube-system]

# In gate mode this counts only with gates.keepScheduler, for the pods that name that scheduler.
scheduler:
  profile:
    # Above 100 nodes the default is to score a sample, which may miss the node that is half full.
    percentageOfNodesToScore: 100
    plugins:
      multiPoint:
        disabled:
          # It prefers the node whose cpu and memory stay in balance, which may be an empty one.
          - name: NodeResourcesBalancedAllocation
          # It prefers an empty node that has the pod's image to a half-full one that does not.
          - name: ImageLocality
    pluginConfig:
      # The node whose GPUs would be fullest wins. A resource counts only for a pod that asks for it.
      # cpu and memory are left out, because they would draw pods without GPUs onto busy GPU nodes.
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 1}
              - {name: amd.com/gpu, weight: 1}
      # The built-in constraints spread a Deployment's pods over nodes and zones. A pod's own still apply.
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: []
      # A pod that can do without a GPU node prefers another. The weight is low, so that a pod's own preferences win.
      - name: NodeAffinity
        args:
          addedAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - weight: 1
                preference:
                  matchExpressions:
                    - {key: nvidia.com/gpu.present, operator: DoesNotExist}
                    - {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
