# The first release's defaults. `helm upgrade --reuse-values` puts them in the place of the new chart's.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
schedulerName: fairweir
replicas: 2
shadow: false
failOpen: false
bind: false
serve:
  scaleMin: true
  checkParent: true
  guaranteeUsage: false
  backfill: false
  reclaim: "off"
  reclaimAfter: 30s
  evictionRate: 60
  holdTime: 30s
  defaultMax: {}
  systemNamespace: [kube-system]
  restrictNamespaces: false
  requireGroup: false
  capacity: {}
  nodeSelector: ""
  staleAfter: 60s
  writeStatus: true
  resourceQuotas: true
  countSecrets: false
  logLevel: info
countedResources: []
extraArgs: []
resources:
  requests: {cpu: 500m, memory: 256Mi}
ports:
  grpc: 50051
  extender: 8888
  page: 8080
  metrics: 9090
scheduler:
  install: true
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""
  qps: 50
  burst: 100
  profile: {}
  extraArgs: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}
admissionPolicy:
  enabled: false
  namespaceSelector: {}
monitoring:
  serviceMonitor: false
  prometheusRule: false
  dashboard: false
  labels: {}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
