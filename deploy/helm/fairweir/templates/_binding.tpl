{{/* Gives the pod's ServiceAccount a role. Takes the chart's `root`, `name`, `role` and, for a Role, `namespace`. */}}
{{- define "fairweir.binding" -}}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "fairweir.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ default .name .role | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "fairweir.name" .root }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
