{{- if or (include "fairweir.gates" .) (include "fairweir.leavesGates" .) }}
{{- $name := print (include "fairweir.name" . | trunc 55 | trimSuffix "-") "-ungate" }}
{{- $role := print (include "fairweir.clusterName" .) ".ungate" }}
{{- /* Another name, so that the Deployment, its Service and its budget do not select the Job's pod. */}}
{{- $labels := set (include "fairweir.labels" . | fromYaml) "app.kubernetes.io/name" "fairweir-ungate" }}
{{- $hook := dict "helm.sh/hook" (include "fairweir.gates" . | empty | ternary "post-upgrade" "post-delete") }}
{{- $_ := set $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
# Releases every gated pod once fairweir no longer would. The admission policy makes no exception for this account,
# so a tool that applies hooks along with the rest of the chart releases no pod that the policy covers.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{ toJson $labels }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{ toJson $labels }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson $labels }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{ merge (deepCopy $labels) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "fairweir.podBasics" . | nindent 6 }}
      {{- /* No priority class: the ResourceQuota that admits a system one is gone by now. */}}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: ungate
          {{- include "fairweir.image" . | nindent 10 }}
          args: [ungate, --in-cluster]
          resources: {{ toJson .Values.resources }}
          {{- include "fairweir.hardened" . | nindent 10 }}
{{- end }}
