{{- $replicated := include "fairweir.onControlPlane" . | empty }}
{{- $ports := omit .Values.ports "webhook" "api" | values | toStrings }}
{{- if ne (uniq $ports | len) (len $ports) }}
{{- fail "two of ports.grpc, ports.extender, ports.page and ports.metrics are the same" }}
{{- end }}
{{- if and (include "fairweir.servesWebhooks" .) (has (include "fairweir.webhookPort" .) $ports) }}
{{- fail "ports.webhook and another of ports are the same" }}
{{- end }}
{{- if and (include "fairweir.selfService" .) (has (include "fairweir.apiPort" .) (append $ports (include "fairweir.webhookPort" .))) }}
{{- fail "ports.api and another of ports are the same" }}
{{- end }}
apiVersion: apps/v1
kind: {{ ternary "Deployment" "DaemonSet" $replicated }}
metadata:
  {{- include "fairweir.metadata" . | nindent 2 }}
spec:
  {{- if $replicated }}
  replicas: {{ .Values.replicas }}
  {{- /* `helm upgrade --reuse-values` from a chart without this value leaves it unset. */}}
  {{- $strategy := default dict .Values.strategy }}
  {{- if eq (toString $strategy.type) "Recreate" }}
  strategy: {type: Recreate}
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {{ mergeOverwrite (dict "maxUnavailable" 0 "maxSurge" 1) (default dict $strategy.rollingUpdate) | toJson }}
  {{- end }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fairweir.selector" . | nindent 6 }}
  template:
    {{- include "fairweir.pod" . | nindent 4 }}
{{- if $replicated }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fairweir.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fairweir.selector" . | nindent 6 }}
{{- end }}
{{- if and (hasPrefix "system-" .Values.priorityClassName) (ne .Release.Namespace "kube-system") }}
---
# Some clusters, such as GKE's, admit a system priority class outside kube-system only under a quota for it.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "fairweir.metadata" . | nindent 2 }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
