{{- if include "fairweir.hasPolicy" . }}
{{- $gates := include "fairweir.gates" . }}
{{- $admitted := empty $gates | ternary "bound" "released or bound" }}
{{- $name := include "fairweir.clusterName" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {{ include "fairweir.notExempt" . | indent 10 | trim }}
    resourceRules:
      # A write to the status can change labels and annotations too.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
      {{- if $gates }}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize]}
      {{- end }}
  variables:
    - name: fromDaemonSet
      expression: >-
        {{- include "fairweir.fromDaemonSet" . | nindent 8 }}
    - name: mirrorsStaticPod
      expression: >-
        'system:nodes' in request.userInfo.groups
        && object.metadata.?annotations['kubernetes.io/config.mirror'].hasValue()
    - name: mustBeScheduled
      expression: request.operation == 'CREATE' && !variables.fromDaemonSet && !variables.mirrorsStaticPod
    - name: wasBound
      expression: request.operation == 'UPDATE' && oldObject.spec.?nodeName.orValue('') != ''
    {{- if $gates }}
    - name: wasGated
      expression: request.operation == 'UPDATE' && {{ include "fairweir.isGated" "oldObject" }}
    - name: wasReleased
      expression: request.operation == 'UPDATE' && !variables.wasGated && {{ include "fairweir.mark" "oldObject" }}.hasValue()
    - name: fromFairweir
      expression: {{ include "fairweir.fromFairweir" . }}
    {{- end }}
  validations:
    - expression: "!variables.mustBeScheduled || object.spec.?nodeName.orValue('') == ''"
      message: spec.nodeName would bypass this namespace's quota; use a nodeSelector or node affinity
      reason: Forbidden
    {{- if $gates }}
    - expression: >-
        !variables.wasGated || variables.fromFairweir || {{ include "fairweir.isGated" "object" }}
      message: only fairweir may remove the scheduling gate fairweir.io/quota, which enforces this namespace's quota
      reason: Forbidden
    - expression: >-
        variables.fromFairweir || (request.operation == 'CREATE'
        ? !{{ include "fairweir.mark" "object" }}.hasValue()
        : {{ include "fairweir.mark" "object" }} == {{ include "fairweir.mark" "oldObject" }})
      message: only fairweir may add, change or remove the annotation fairweir.io/released
      reason: Forbidden
    # It was released into the quota and the room that its size needed.
    - expression: "!variables.wasReleased || variables.wasBound || request.?subResource.orValue('') != 'resize'"
      message: a released pod cannot be resized until it is bound
      reason: Forbidden
    {{- else }}
    - expression: "!variables.mustBeScheduled || object.spec.schedulerName == '{{ .Values.schedulerName }}'"
      message: spec.schedulerName must be {{ .Values.schedulerName }}, which enforces this namespace's quota
      reason: Forbidden
    {{- end }}
    {{- if .Values.admissionPolicy.confineAntiAffinity }}
    - expression: >-
        request.operation != 'CREATE'
        || object.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).all(
        term, !has(term.namespaceSelector) && term.?namespaces.orValue([]).all(name, name == request.namespace))
      message: required pod anti-affinity may select only pods of this namespace
      reason: Forbidden
    {{- end }}
    {{- range list "fairweir.io/group" "quota.scheduling.koordinator.sh/name" "quota.scheduling.koordinator.sh/preemptible" }}
    - expression: >-
        !variables.wasBound{{ if $gates }} && !variables.wasReleased{{ end }}
        || object.metadata.?labels['{{ . }}'] == oldObject.metadata.?labels['{{ . }}']
      message: the label {{ . }} cannot change once the pod is {{ $admitted }}
      reason: Forbidden
    {{- end }}
    # A bound pod could otherwise take quota for later pods, or change how it is evicted, without being admitted.
    {{- range list "gang" "gang-size" "gang-topology" "later-requests" }}
    - expression: >-
        !variables.wasBound{{ if $gates }} && !variables.wasReleased{{ end }}
        || object.metadata.?annotations['fairweir.io/{{ . }}'] == oldObject.metadata.?annotations['fairweir.io/{{ . }}']
      message: the annotation fairweir.io/{{ . }} cannot change once the pod is {{ $admitted }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: {{ ternary "[Warn, Audit]" "[Deny]" .Values.shadow }}
  matchResources:
    namespaceSelector: {{ include "fairweir.chosenNamespaces" . }}
{{- end }}
