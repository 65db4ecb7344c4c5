{{- $name := print (include "fairweir.clusterName" .) ".sidecar" }}
{{- $reclaim := include "fairweir.reclaim" . }}
{{- $quotaGroups := "[scheduling.sigs.k8s.io, scheduling.x-k8s.io]" }}
{{- $watched := list "quotagroups.fairweir.io" "flavors.fairweir.io" "namespaces" "pods" "nodes" "replicasets.apps" "jobs.batch" "daemonsets.apps" "persistentvolumeclaims" "persistentvolumes" "storageclasses.storage.k8s.io" }}
{{- if or (ne $reclaim "off") (not .Values.shadow) }}
{{- $watched = append $watched "poddisruptionbudgets.policy" }}
{{- end }}
{{- if .Values.serve.resourceQuotas }}
{{- $counted := list "resourcequotas" "services" }}
{{- $defaults := list "limitranges" "priorityclasses.scheduling.k8s.io" "runtimeclasses.node.k8s.io" }}
{{- $workloads := list "deployments.apps" "statefulsets.apps" "cronjobs.batch" "replicationcontrollers" }}
{{- $watched = concat $watched $counted $defaults $workloads .Values.countedResources }}
{{- if .Values.serve.countSecrets }}
{{- $watched = append $watched "secrets" }}
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - {apiGroups: {{ $quotaGroups }}, resources: [elasticquotas], verbs: [list, watch]}
  {{- range uniq $watched }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ default "" $parts._1 | quote }}], resources: [{{ quote $parts._0 }}], verbs: [list, watch]}
  {{- end }}
  # For DRA devices. A cluster need not have these kinds.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # For the sizes of gangs. Each kind is watched only once a pod refers to it.
  - {apiGroups: [scheduling.sigs.k8s.io, scheduling.x-k8s.io, scheduling.volcano.sh], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  # For `fairweir check` to compare a manifest with the workload that it would change.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [list]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list]}
  # To see whether a pod has been bound, before its hold expires.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  {{- if or (not .Values.shadow) (include "fairweir.gates" .) }}
  # To wake or release a waiting pod, and to keep an eviction from counting against a Job.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # To set or clear a pod's nominated node, and to say why a gated pod waits, or no longer does.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  {{- if not .Values.shadow }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if .Values.serve.writeStatus }}
  - {apiGroups: {{ $quotaGroups }}, resources: [elasticquotas, elasticquotas/status], verbs: [patch]}
  - {apiGroups: [fairweir.io], resources: [quotagroups/status], verbs: [patch]}
  {{- end }}
  # For reclaim, and to take back a gang that stays partly bound, which happens even with reclaim off.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
  {{- if include "fairweir.binds" . }}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  {{- end }}
---
{{ include "fairweir.binding" (dict "root" . "name" $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ include "fairweir.leaseNamespace" . | quote }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
  {{- if include "fairweir.gates" . }}
    resourceNames: [{{ include "fairweir.gatesLeaseName" . | quote }}]
    verbs: [get, update]
  # The right to create cannot be limited to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  {{- else }}
    resourceNames: [{{ include "fairweir.leaseName" . | quote }}]
    verbs: [get]
  {{- end }}
---
{{ include "fairweir.binding" (dict "root" . "name" $name "namespace" (include "fairweir.leaseNamespace" .)) }}
