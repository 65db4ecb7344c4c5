{{- define "fairweir.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
enableProfiling: false
clientConnection:
  qps: {{ int .Values.scheduler.qps }}
  burst: {{ int .Values.scheduler.burst }}
leaderElection:
  leaderElect: true
  resourceNamespace: {{ include "fairweir.leaseNamespace" . | quote }}
  resourceName: {{ include "fairweir.leaseName" . | quote }}
profiles:
  {{- merge (dict "schedulerName" .Values.schedulerName) .Values.scheduler.profile | list | toYaml | nindent 2 }}
{{- if not (include "fairweir.gates" .) }}
extenders:
  - urlPrefix: http://127.0.0.1:{{ .Values.ports.extender }}
    filterVerb: filter
    preemptVerb: preempt
    nodeCacheCapable: true
    ignorable: {{ include "fairweir.failsOpen" . | default "false" }}
  {{- if include "fairweir.binds" . }}
  # Its own entry, for its own timeout: the scheduler must not give a pod's room away while its Binding can still land.
  # A call may wait in a stalled sidecar for the Lease's 15 s before --bind-timeout begins.
  - urlPrefix: http://127.0.0.1:{{ .Values.ports.extender }}
    bindVerb: bind
    httpTimeout: {{ default "4s" .Values.serve.bindTimeout | trimSuffix "s" | atoi | add 16 }}s
    {{- if .Values.failOpen }}
    # {{ include "fairweir.bindWarning" . }}
    {{- end }}
    ignorable: {{ include "fairweir.failsOpen" . | default "false" }}
  {{- end }}
{{- end }}
{{- end }}

{{- if include "fairweir.runsScheduler" . }}
{{- if has .Values.schedulerName (list "default-scheduler" "kube-scheduler") }}
{{- $switch := include "fairweir.gates" . | empty | ternary "scheduler.install" "gates.keepScheduler" }}
{{- fail (printf "schedulerName is that of the cluster's own scheduler: choose another, or set %s=false" $switch) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fairweir.metadata" . | nindent 2 }}
data:
  scheduler.yaml: |
    {{- include "fairweir.schedulerConfig" . | nindent 4 }}
{{- end }}
