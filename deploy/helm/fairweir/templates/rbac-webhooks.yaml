{{- if include "fairweir.servesWebhooks" . }}
{{- $configuration := include "fairweir.clusterName" . }}
{{- $name := print $configuration ".webhooks" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ quote $configuration }}]
    verbs: [get, patch]
  # Where the chart installs no mutating webhook, fairweir only checks that there is none.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $configuration }}]
    verbs: {{ eq (include "fairweir.addsGateWith" .) "webhook" | ternary "[get, patch]" "[get]" }}
---
{{ include "fairweir.binding" (dict "root" . "name" $name) }}
{{- end }}
