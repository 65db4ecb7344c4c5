{{- /* `helm upgrade --reuse-values` from a chart without this value leaves it unset. */ -}}
{{- if ne (toString .Values.flowSchemas) "false" }}
{{- $account := dict "name" (include "fairweir.name" .) "namespace" .Release.Namespace }}
{{- $subjects := dict "kind" "ServiceAccount" "serviceAccount" $account | list | toJson }}
# The priority levels of a stock kube-scheduler. A ServiceAccount's calls would queue with those of tenants' pods.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "fairweir.clusterName" . }}.lease
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: {{ $subjects }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ include "fairweir.leaseNamespace" . | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "fairweir.clusterName" . }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: {{ $subjects }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
