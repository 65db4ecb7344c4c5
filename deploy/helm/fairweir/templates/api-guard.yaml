{{- if include "fairweir.selfService" . }}
{{- $name := print (include "fairweir.name" .) "-api-guard" }}
{{- $role := print (include "fairweir.clusterName" .) ".api-guard" }}
{{- /* Another name, so that no selector of fairweir's own pods matches this one. */}}
{{- $own := dict "app.kubernetes.io/name" "fairweir-api-guard" }}
{{- $labels := merge (deepCopy $own) (include "fairweir.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
# An APIService that is unavailable keeps every namespace from being deleted. This pod then deletes fairweir's.
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: 1
  selector:
    matchLabels: {{ merge (deepCopy $own) (include "fairweir.selector" . | fromYaml) | toJson }}
  template:
    metadata:
      labels: {{ merge (deepCopy $labels) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "fairweir.podBasics" . | nindent 6 }}
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      affinity:
        {{- with .Values.affinity.nodeAffinity }}
        nodeAffinity: {{ toJson . }}
        {{- end }}
        # It should not go down with fairweir's node.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{ include "fairweir.selector" . | fromYaml | toJson }}
      containers:
        - name: guard
          {{- include "fairweir.image" . | nindent 10 }}
          args: [guard-api, --in-cluster]
          resources:
            requests: {cpu: 10m, memory: 96Mi}
          {{- include "fairweir.hardened" . | nindent 10 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ dict "name" $role "labels" $labels | toJson }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.visibility.fairweir.io]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ dict "name" $role "labels" $labels | toJson }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
