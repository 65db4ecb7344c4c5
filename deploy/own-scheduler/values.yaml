# Helm values that run only the sidecar, on each control-plane node, beside the cluster's own kube-scheduler.
schedulerName: default-scheduler
scheduler:
  install: false
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - operator: Exists
