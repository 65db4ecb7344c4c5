image:
  # Required. No image is published: build the Dockerfile and push it to a registry of your own.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# extender: a second scheduler asks fairweir about the pods that name it.
# gates: new pods in the namespaces of admissionPolicy.namespaceSelector wait behind a scheduling gate, for any scheduler.
mode: extender
# These count only in gate mode.
gates:
  # What adds the gate: webhook, or policy for a MutatingAdmissionPolicy, which works while fairweir is down.
  addWith: webhook
  # Turn on the admission policy below, whatever admissionPolicy.enabled says. Without it a tenant can remove the gate.
  admissionPolicy: true
  # Turn on serve.requireGroup, except in shadow mode. Without it, a namespace with no group can use up every guarantee.
  requireGroup: true
  # Run the scheduler too, with no extender, for pods that name it. It takes the place of scheduler.install.
  # true, false, or auto: only if `helm upgrade` finds that the release runs it already.
  keepScheduler: auto
# Refuse quota edits that add a violation, with a webhook. In gate mode it is always on.
reviewQuotas: false
# Let whoever has the role view in a namespace see its queue, explanations and usage, through an aggregated API.
# It adds a small Deployment, which withdraws that API while fairweir is down. See docs/self-service.md.
# It is off in shadow mode.
selfService: false
# Keep 64 days of each group's usage in ConfigMaps in the release's namespace. Without them a restart forgets it.
keepUsage: true

# Pods ask for this scheduler in spec.schedulerName. Give each release its own.
schedulerName: fairweir
replicas: 2
# The Deployment's. By default a replica goes only once its replacement has read the cluster, which needs room for
# one more pod. Where there is none, set maxUnavailable to 1 and maxSurge to 0.
strategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
# Give fairweir's API calls the priority levels of a stock kube-scheduler. FlowSchemas are cluster-scoped.
flowSchemas: true

# Let every pod through, write nothing, and report what would be refused. It implies failOpen and overrides bind.
shadow: false
# While the sidecar is down: false makes pods wait, true lets them bind unchecked.
# While gate mode's webhook is down: false refuses new pods, true lets them run unchecked.
failOpen: false
# Check quota again as each pod is bound, so that no group passes its max across a restart or a failover.
# It costs about 30% of throughput, and guarantees nothing with failOpen. Gate mode ignores it.
bind: false

# Each is the flag of `fairweir serve` with that name.
serve:
  scaleMin: true
  checkParent: true
  guaranteeUsage: false
  backfill: false
  reserveAfter: 10m
  # Such as 7d: groups that have borrowed less lately get spare capacity first. Empty is off.
  halfLife: ""
  # off, dry-run or on.
  reclaim: "off"
  reclaimAfter: 30s
  maxGrace: 10m
  # The pods of each such workload start together or not at all. Such as [Job, JobSet]: see docs/gang-keys.md.
  gangKinds: []
  # How long a gang may be partly bound, or a released pod unbound, before it is evicted, even with reclaim off.
  startTimeout: 10m
  evictionRate: 60
  holdTime: 30s
  # Such as {cpu: 8, nvidia.com/gpu: 0}.
  defaultMax: {}
  systemNamespace: [kube-system]
  restrictNamespaces: false
  requireGroup: false
  # What there is to share, if not what the nodes have.
  capacity: {}
  # Only these nodes are capacity. Such as pool=gpu.
  nodeSelector: ""
  staleAfter: 60s
  # How long a namespace that loses its group waits before its pods may use the default group. 0s turns it off.
  orphanGrace: 5m
  # Whole seconds, up to 30s. The scheduler's httpTimeout for the bind verb follows it.
  bindTimeout: 4s
  writeStatus: true
  resourceQuotas: true
  # This grants the right to list every Secret in the cluster.
  countSecrets: false
  logLevel: info

# More kinds that the sidecar may watch, because ResourceQuotas count them. Such as [configmaps, widgets.example.com].
countedResources: []
# More flags for `fairweir serve`. They bring no rights with them.
extraArgs: []
resources:
  requests: {cpu: 500m, memory: 256Mi}

# All but metrics, webhook and api are on loopback.
ports:
  grpc: 50051
  extender: 8888
  page: 8080
  metrics: 9090
  webhook: 9443
  api: 9444

scheduler:
  # False runs only the sidecar, beside the cluster's own scheduler: see deploy/own-scheduler.
  install: true
  image:
    repository: registry.k8s.io/kube-scheduler
    # Empty: the cluster's version at the time of the install or upgrade.
    tag: ""
  qps: 50
  burst: 100
  # The rest of its KubeSchedulerProfile: plugins, pluginConfig, percentageOfNodesToScore.
  profile: {}
  extraArgs: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}

# Refuse pods that would bypass quota, and freeze an admitted pod's quota labels and gang annotations.
admissionPolicy:
  enabled: false
  # Empty: the namespaces labelled fairweir.io/enforce=true. The release's own and system namespaces never match.
  # In gate mode these are also the namespaces whose pods are gated, with or without the policy.
  namespaceSelector: {}
  # Also refuse a new pod whose required anti-affinity reaches other namespaces, and so could keep their pods off nodes.
  confineAntiAffinity: false

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap labelled grafana_dashboard=1.
  dashboard: false
  # Added to all three, for Prometheus and Grafana to select them by.
  labels: {}

# Where fairweir's own pods run.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
