{{- with include "fairweir.usageName" . }}
{{- $name := print (include "fairweir.clusterName" $) ".usage" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "fairweir.labels" $ | nindent 4 }}
rules:
  # One for each day that is kept. fairweir makes them itself, so that no upgrade, rollback or uninstall touches them.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
    {{- $prefix := . }}
    {{- range until 64 }}
      - {{ printf "%s-%02d" $prefix . | quote }}
    {{- end }}
    verbs: {{ $.Values.shadow | ternary "[get]" "[get, create, patch]" }}
---
{{ include "fairweir.binding" (dict "root" $ "name" $name "namespace" $.Release.Namespace) }}
{{- end }}
