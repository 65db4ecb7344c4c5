{{- if eq (include "fairweir.addsGateWith" .) "policy" }}
{{- $name := include "fairweir.clusterName" . }}
{{- $version := "admissionregistration.k8s.io/v1" }}
{{- if semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- $version = "admissionregistration.k8s.io/v1beta1" }}
{{- if not (.Capabilities.APIVersions.Has (print $version "/MutatingAdmissionPolicy")) }}
{{- fail (printf "gates.addWith=policy needs Kubernetes 1.36, or %s/MutatingAdmissionPolicy: turn that on, and name it in --api-versions for `helm template`" $version) }}
{{- end }}
{{- end }}
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {{ include "fairweir.gatedNamespaces" . }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    {{- include "fairweir.needsGate" . | nindent 4 }}
  # JSON patches of plain maps. An ApplyConfiguration refuses a pod that repeats a variable or a port, and in 1.34 a
  # typed object within a list fails the request.
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{ include "fairweir.isGated" "object" }} ? []
          : has(object.spec.schedulingGates)
          ? [JSONPatch{op: 'add', path: '/spec/schedulingGates/-', value: {'name': 'fairweir.io/quota'}}]
          : [JSONPatch{op: 'add', path: '/spec/schedulingGates', value: [{'name': 'fairweir.io/quota'}]}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          {{ include "fairweir.mark" "object" }}.hasValue()
          ? [JSONPatch{op: 'remove', path: '/metadata/annotations/fairweir.io~1released'}] : []
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "fairweir.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
