{{- if include "fairweir.selfService" . }}
{{- $name := print (include "fairweir.clusterName" .) ".api" }}
{{- $group := "visibility.fairweir.io" }}
# The APIService is not here. The active replica makes it, so that it exists only while something answers for it.
apiVersion: v1
kind: Service
metadata:
  {{- set (include "fairweir.metadata" . | fromYaml) "name" (include "fairweir.apiName" .) | toYaml | nindent 2 }}
spec:
  selector:
    {{- include "fairweir.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 443, targetPort: api}
---
# It owns the APIService, which therefore goes when self-service is turned off or the release is uninstalled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.{{ $group }}]
    verbs: [get, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ quote $name }}], verbs: [get]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
{{ include "fairweir.binding" (dict "root" . "name" $name) }}
---
# To read which certificate the API server calls with.
{{ include "fairweir.binding" (dict "root" . "name" $name "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fairweir.clusterName" . }}.view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  # Explanations cannot be listed. With the right, a user who tries is told what to ask instead.
  - {apiGroups: [{{ $group }}], resources: [quotaqueues, waitingworkloads, explanations], verbs: [get, list]}
  - {apiGroups: [{{ $group }}], resources: [calls], verbs: [get]}
---
# For what-if and check, which change nothing. It counts only where it is bound for the whole cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fairweir.clusterName" . }}.forecast
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - {apiGroups: [{{ $group }}], resources: [calls], verbs: [create]}
{{- if ne (toString .Values.flowSchemas) "false" }}
---
# Users' calls queue in the API server, fairly by user, and take no seats from their other requests.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 3
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 2, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ $name }}}
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: Group, group: {name: "system:authenticated"}}
      resourceRules:
        - {apiGroups: [{{ $group }}], resources: ["*"], verbs: [get, list], namespaces: ["*"], clusterScope: true}
{{- end }}
{{- end }}
