{{- if include "fairweir.keepsCertificate" . }}
{{- $name := print (include "fairweir.clusterName" .) ".webhooks" }}
# fairweir fills it, renews it, and keeps each caBundle in step with it.
apiVersion: v1
kind: Secret
metadata:
  {{- set (include "fairweir.metadata" . | fromYaml) "name" (include "fairweir.webhookName" .) | toYaml | nindent 2 }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "fairweir.webhookName" . | quote }}]
    verbs: [get, update]
---
{{ include "fairweir.binding" (dict "root" . "name" $name "namespace" .Release.Namespace) }}
{{- end }}
