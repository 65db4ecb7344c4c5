{{- if .Values.admissionPolicy.enabled }}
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
    # The cluster's own pods, and fairweir's, must be able to start while fairweir is down.
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ concat (list "kube-system" .Release.Namespace) .Values.serve.systemNamespace | uniq | toJson }}
    resourceRules:
      # A write to the status can change labels too.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
  variables:
    # Anyone can write an owner or an annotation, so who asks must match too.
    - name: fromDaemonSet
      expression: >-
        request.userInfo.username in
        ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']
        && object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))
    - name: mirrorsStaticPod
      expression: >-
        'system:nodes' in request.userInfo.groups
        && object.metadata.?annotations['kubernetes.io/config.mirror'].hasValue()
    - name: mustBeScheduled
      expression: request.operation == 'CREATE' && !variables.fromDaemonSet && !variables.mirrorsStaticPod
    - name: wasBound
      expression: request.operation == 'UPDATE' && oldObject.spec.?nodeName.orValue('') != ''
  validations:
    - expression: "!variables.mustBeScheduled || object.spec.?nodeName.orValue('') == ''"
      message: spec.nodeName would bypass this namespace's quota; use a nodeSelector or node affinity
      reason: Forbidden
    - expression: "!variables.mustBeScheduled || object.spec.schedulerName == '{{ .Values.schedulerName }}'"
      message: spec.schedulerName must be {{ .Values.schedulerName }}, which enforces this namespace's quota
      reason: Forbidden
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
        !variables.wasBound
        || object.metadata.?labels['{{ . }}'] == oldObject.metadata.?labels['{{ . }}']
      message: the label {{ . }} cannot change once the pod is bound
      reason: Forbidden
    {{- end }}
    # A bound pod could otherwise take quota for later pods, or change how it is evicted, without being admitted.
    {{- range list "gang" "gang-size" "gang-topology" "later-requests" }}
    - expression: >-
        !variables.wasBound
        || object.metadata.?annotations['fairweir.io/{{ . }}'] == oldObject.metadata.?annotations['fairweir.io/{{ . }}']
      message: the annotation fairweir.io/{{ . }} cannot change once the pod is bound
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
    {{- $labelled := dict "matchLabels" (dict "fairweir.io/enforce" "true") }}
    namespaceSelector: {{ default $labelled .Values.admissionPolicy.namespaceSelector | toJson }}
{{- end }}
