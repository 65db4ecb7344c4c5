{{/* The pod: fairweir and, unless the cluster's own is used, kube-scheduler. */}}

{{- define "fairweir.pod" -}}
metadata:
  labels:
    {{- merge (include "fairweir.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- $own := dict "kubectl.kubernetes.io/default-container" "fairweir" }}
    {{- if or (include "fairweir.runsScheduler" .) (include "fairweir.onControlPlane" .) }}
    {{- $_ := set $own "checksum/scheduler-config" (include "fairweir.schedulerConfig" . | sha256sum) }}
    {{- end }}
    {{- merge $own .Values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ include "fairweir.name" . }}
  {{- include "fairweir.podBasics" . | nindent 2 }}
  {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $.Values $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - {{ include "fairweir.sidecar" . | indent 6 | trim }}
  {{- if include "fairweir.runsScheduler" . }}
    - {{ include "fairweir.scheduler" . | indent 6 | trim }}
  volumes:
    - name: scheduler-config
      configMap:
        name: {{ include "fairweir.name" . }}
  {{- end }}
  {{- if not (include "fairweir.onControlPlane" .) }}
  topologySpreadConstraints:
    {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
    - topologyKey: {{ $key }}
      whenUnsatisfiable: {{ $otherwise }}
      maxSkew: 1
      # Nodes that the pods cannot use do not count, so a cluster with one usable node runs every replica.
      nodeTaintsPolicy: Honor
      matchLabelKeys: [pod-template-hash]
      labelSelector:
        matchLabels:
          {{- include "fairweir.selector" $ | nindent 10 }}
    {{- end }}
  {{- else }}
  # It shares loopback and a host name with the node's kube-scheduler.
  hostNetwork: true
  {{- end }}
{{- end }}

{{- define "fairweir.podBasics" -}}
# A Service's variables could be taken for fairweir's own FAIRWEIR_ settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "fairweir.image" -}}
{{- $repository := required "set image.repository: no image is published, so build and push your own" .Values.image.repository -}}
image: {{ print $repository ":" (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "fairweir.hardened" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
Two minutes to start, and then `failures` in a row of the HTTP probe `get`. A kubelet restarts a pod's containers
one after the other, so with the pod's grace period of 30 s a frozen sidecar would hold up its scheduler's restart.
*/}}
{{- define "fairweir.restartProbes" -}}
startupProbe:
  httpGet: {{ .get }}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
  terminationGracePeriodSeconds: 2
livenessProbe:
  httpGet: {{ .get }}
  periodSeconds: 4
  timeoutSeconds: 4
  failureThreshold: {{ .failures }}
  terminationGracePeriodSeconds: 2
{{- end }}

{{- define "fairweir.sidecar" -}}
name: fairweir
{{ include "fairweir.image" . }}
args:
  - serve
  - --in-cluster
  {{- if include "fairweir.gates" . }}
  - --gates
  - {{ print "--gate-namespaces=" (include "fairweir.gatedNamespacesText" .) | quote }}
  - --elect={{ include "fairweir.leaseNamespace" . }}/{{ include "fairweir.gatesLeaseName" . }}
  {{- else }}
  - --scheduler-name={{ .Values.schedulerName }}
  - --lease={{ include "fairweir.leaseNamespace" . }}/{{ include "fairweir.leaseName" . }}
  {{- end }}
  - --listen=127.0.0.1:{{ .Values.ports.grpc }}
  {{- if not (include "fairweir.gates" .) }}
  - --extender-listen=127.0.0.1:{{ .Values.ports.extender }}
  {{- end }}
  - --http-listen=127.0.0.1:{{ .Values.ports.page }}
  - --metrics-listen=[$(POD_IP)]:{{ .Values.ports.metrics }}
  {{- if include "fairweir.servesWebhooks" . }}
  - --webhook-listen=[$(POD_IP)]:{{ include "fairweir.webhookPort" . }}
  - --webhook-host={{ include "fairweir.webhookName" . }}.{{ .Release.Namespace }}.svc
  - --webhook-config={{ include "fairweir.clusterName" . }}
  {{- end }}
  {{- if include "fairweir.keepsCertificate" . }}
  - --webhook-secret={{ .Release.Namespace }}/{{ include "fairweir.webhookName" . }}
  {{- end }}
  {{- if include "fairweir.selfService" . }}
  - --api-listen=[$(POD_IP)]:{{ include "fairweir.apiPort" . }}
  - --api-service={{ .Release.Namespace }}/{{ include "fairweir.apiName" . }}
  - --api-owner={{ include "fairweir.clusterName" . }}.api
  {{- end }}
  {{- with include "fairweir.usageName" . }}
  - --usage-store={{ $.Release.Namespace }}/{{ . }}
  {{- end }}
  {{- if .Values.shadow }}
  - --shadow
  {{- end }}
  {{- $implied := dict "reclaim" (include "fairweir.reclaim" .) }}
  {{- if and (include "fairweir.gates" .) (not .Values.shadow) (ne (toString (.Values.gates).requireGroup) "false") }}
  {{- $implied = set $implied "requireGroup" true }}
  {{- end }}
  {{- range $name, $value := merge $implied (deepCopy .Values.serve) }}
  {{- with include "fairweir.flag" (dict "name" (kebabcase $name) "value" $value) }}
  - {{ quote . }}
  {{- end }}
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  # For `kubectl exec ... -- fairweir status`.
  - name: FAIRWEIR_SERVER
    value: 127.0.0.1:{{ .Values.ports.grpc }}
ports:
  - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
{{- if include "fairweir.servesWebhooks" . }}
  - {name: webhook, containerPort: {{ include "fairweir.webhookPort" . }}}
{{- end }}
{{- if include "fairweir.selfService" . }}
  - {name: api, containerPort: {{ include "fairweir.apiPort" . }}}
{{- end }}
{{- if or (include "fairweir.selfService" .) (eq (include "fairweir.addsGateWith" .) "webhook") }}
# The API server goes on calling a replica for a moment after it has left the Service.
lifecycle:
  preStop: {sleep: {seconds: 3}}
{{- end }}
{{ include "fairweir.restartProbes" (dict "get" "{path: /healthz, port: metrics}" "failures" 3) }}
readinessProbe:
  httpGet: {path: /readyz{{ if eq (include "fairweir.addsGateWith" .) "webhook" }}/webhook{{ end }}, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
resources: {{ toJson .Values.resources }}
{{ include "fairweir.hardened" . }}
{{- end }}

{{/* One of `serve`'s values as a flag, or nothing. Numbers go through JSON, which writes no exponent. */}}
{{- define "fairweir.flag" -}}
{{- if kindIs "bool" .value -}}
  {{- if .value -}}
    --{{ .name }}
  {{- else if has .name (list "scale-min" "check-parent" "write-status" "resource-quotas") -}}
    --no-{{ .name }}
  {{- end -}}
{{- else if .value -}}
  {{- $words := list -}}
  {{- if kindIs "map" .value -}}
    {{- range $key, $amount := .value }}{{ $words = print $key "=" (toJson $amount | trimAll "\"") | append $words }}{{ end -}}
  {{- else if kindIs "slice" .value -}}
    {{- $words = .value -}}
  {{- else -}}
    {{- $words = kindIs "string" .value | ternary .value (toJson .value) | list -}}
  {{- end -}}
  --{{ .name }}={{ join "," $words }}
{{- end -}}
{{- end }}

{{- define "fairweir.scheduler" -}}
{{- /* A managed cluster's version has a suffix, as in v1.34.3-eks-1, that no upstream image has. */ -}}
{{- /* Argo CD gives no patch number, which then counts as 0. */ -}}
{{- $cluster := regexFind "[0-9]+(\\.[0-9]+){1,2}" .Capabilities.KubeVersion.Version | semver -}}
{{- $version := printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch -}}
name: kube-scheduler
image: {{ print .Values.scheduler.image.repository ":" (default $version .Values.scheduler.image.tag) | quote }}
command: [kube-scheduler]
args:
  - --config=/etc/fairweir/scheduler.yaml
  # The lookup would need a right in kube-system, and serves only clients with certificates.
  - --authentication-skip-lookup
  {{- range .Values.scheduler.extraArgs }}
  - {{ quote . }}
  {{- end }}
ports:
  - {name: scheduler, containerPort: 10259}
{{- if or (include "fairweir.gates" .) (include "fairweir.failsOpen" .) (eq (int .Values.replicas) 1) }}
{{ include "fairweir.restartProbes" (dict "get" "{path: /livez, port: scheduler, scheme: HTTPS}" "failures" 8) }}
{{- else }}
# They ask the sidecar: a scheduler whose sidecar stays down must give up the Lease to a replica that works.
{{ include "fairweir.restartProbes" (dict "get" (printf "{path: /healthz, port: %d}" (int .Values.ports.metrics)) "failures" 4) }}
{{- end }}
readinessProbe:
  httpGet: {path: /readyz, port: scheduler, scheme: HTTPS}
  periodSeconds: 5
  timeoutSeconds: 5
volumeMounts:
  - {name: scheduler-config, mountPath: /etc/fairweir, readOnly: true}
resources: {{ toJson .Values.scheduler.resources }}
{{ include "fairweir.hardened" . }}
{{- end }}
