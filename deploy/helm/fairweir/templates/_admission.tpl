{{/* Which namespaces and pods the webhooks and the admission policies are about. */}}

{{/* The cluster's own pods, and fairweir's, must be able to start while fairweir is down. */}}
{{- define "fairweir.notExempt" -}}
key: kubernetes.io/metadata.name
operator: NotIn
values: {{ concat (list "kube-system" .Release.Namespace) .Values.serve.systemNamespace | uniq | toJson }}
{{- end }}

{{- define "fairweir.chosenNamespaces" -}}
{{ default (dict "matchLabels" (dict "fairweir.io/enforce" "true")) .Values.admissionPolicy.namespaceSelector | toJson }}
{{- end }}

{{/* Those that are chosen and not exempt, as one label selector. */}}
{{- define "fairweir.gatedNamespaces" -}}
{{- $selector := include "fairweir.chosenNamespaces" . | fromJson -}}
{{- $terms := include "fairweir.notExempt" . | fromYaml | append (default list $selector.matchExpressions) -}}
{{ set $selector "matchExpressions" $terms | toJson }}
{{- end }}

{{/* The same, as kubectl writes a selector. */}}
{{- define "fairweir.gatedNamespacesText" -}}
{{- $selector := include "fairweir.gatedNamespaces" . | fromJson -}}
{{- $terms := list -}}
{{- range $key, $value := $selector.matchLabels }}{{ $terms = print $key "=" $value | append $terms }}{{ end -}}
{{- range $selector.matchExpressions -}}
  {{- if has .operator (list "In" "NotIn") -}}
    {{- $terms = printf "%s %s (%s)" .key (lower .operator) (join "," .values) | append $terms -}}
  {{- else -}}
    {{- $terms = print (eq .operator "Exists" | ternary "" "!") .key | append $terms -}}
  {{- end -}}
{{- end -}}
{{ join "," $terms }}
{{- end }}

{{/* CEL from here on. Anyone can write an owner or an annotation, so who asks must match too. */}}
{{- define "fairweir.fromDaemonSet" -}}
request.userInfo.username in
['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']
&& object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))
{{- end }}

{{- define "fairweir.fromFairweir" -}}
request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "fairweir.name" . }}'
{{- end }}

{{/* These two take `object` or `oldObject`. The mark is an optional value. */}}
{{- define "fairweir.isGated" -}}
{{ . }}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'fairweir.io/quota')
{{- end }}

{{- define "fairweir.mark" -}}
{{ . }}.metadata.?annotations['fairweir.io/released']
{{- end }}

{{/* The new pods that need the gate added, or a copied mark removed. No other pod waits for the webhook. */}}
{{- define "fairweir.needsGate" -}}
# The API server refuses a gate on a pod that has a node, as every mirror pod does.
- name: has-no-node
  expression: object.spec.?nodeName.orValue('') == ''
- name: not-from-a-daemon-set
  expression: >-
    !({{ include "fairweir.fromDaemonSet" . | indent 4 | trim }})
- name: ungated-or-marked
  expression: >-
    !{{ include "fairweir.isGated" "object" }}
    || {{ include "fairweir.mark" "object" }}.hasValue()
{{- end }}
