{{- if include "fairweir.servesWebhooks" . }}
{{- $name := include "fairweir.clusterName" . }}
{{- $service := dict "name" (include "fairweir.webhookName" .) "namespace" .Release.Namespace "port" 443 }}
{{- $metadata := set (include "fairweir.metadata" . | fromYaml) "name" $service.name }}
apiVersion: v1
kind: Service
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    {{- include "fairweir.selector" . | nindent 4 }}
  ports:
    # By name, so that during an upgrade no call goes to a replica that serves no webhook.
    - {name: webhook, port: {{ $service.port }}, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
webhooks:
  - name: review.fairweir.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # A quota can be repaired while fairweir is down.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {{ merge (dict "path" "/review") $service | toJson }}
    rules:
      - apiGroups: [fairweir.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [quotagroups, flavors]
      - apiGroups: [scheduling.sigs.k8s.io, scheduling.x-k8s.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [elasticquotas]
    matchConditions:
      # It writes an ElasticQuota's use to the object itself.
      - name: not-from-fairweir
        expression: >-
          !({{ include "fairweir.fromFairweir" . }})
{{- if eq (include "fairweir.addsGateWith" .) "webhook" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
webhooks:
  - name: gate.fairweir.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ ternary "Ignore" "Fail" .Values.failOpen }}
    timeoutSeconds: 5
    # Another webhook may replace the list of gates.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service: {{ merge (dict "path" "/gate") $service | toJson }}
    namespaceSelector: {{ include "fairweir.gatedNamespaces" . }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
      {{- include "fairweir.needsGate" . | nindent 6 }}
{{- end }}
{{- end }}
