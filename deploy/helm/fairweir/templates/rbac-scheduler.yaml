{{- if include "fairweir.runsScheduler" . }}
{{- $name := print (include "fairweir.clusterName" .) ".scheduler" }}
# The cluster's built-in roles keep up with what each version of kube-scheduler watches.
{{ include "fairweir.binding" (dict "root" . "name" $name "role" "system:kube-scheduler") }}
---
{{ include "fairweir.binding" (dict "root" . "name" (print $name "-volumes") "role" "system:volume-scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "fairweir.leaseName" . | quote }}]
    verbs: [get, update]
---
{{ include "fairweir.binding" (dict "root" . "name" $name "namespace" .Release.Namespace) }}
{{- end }}
