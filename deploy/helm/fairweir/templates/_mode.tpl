{{/*
What the mode decides. A question's answer is "true" or empty.
`helm upgrade --reuse-values` from an older chart leaves mode, gates, reviewQuotas, selfService and two ports unset.
*/}}

{{- define "fairweir.gates" -}}
{{ if eq (toString .Values.mode) "gates" }}true{{ end }}
{{- end }}

{{/*
Whether the Deployment that an upgrade replaces has a container that is named `word`, or has it as an argument.
Takes the chart's `root` too. `helm template` cannot tell.
*/}}
{{- define "fairweir.ranWith" -}}
{{- if .root.Release.IsUpgrade -}}
  {{- $running := lookup "apps/v1" "Deployment" .root.Release.Namespace (include "fairweir.name" .root) -}}
  {{- range dig "spec" "template" "spec" "containers" list $running -}}
    {{- if append (default list .args) .name | has $.word }}true{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "fairweir.runsScheduler" -}}
{{- $chosen := include "fairweir.gates" . | empty | ternary .Values.scheduler.install (.Values.gates).keepScheduler -}}
{{- if not (kindIs "bool" $chosen) -}}
  {{- include "fairweir.ranWith" (dict "root" . "word" "kube-scheduler") -}}
{{- else if $chosen -}}
  true
{{- end -}}
{{- end }}

{{/* As a DaemonSet, beside the cluster's own scheduler. */}}
{{- define "fairweir.onControlPlane" -}}
{{ if not (or .Values.scheduler.install (include "fairweir.gates" .)) }}true{{ end }}
{{- end }}

{{/* "webhook", "policy", or empty where no gate is added. */}}
{{- define "fairweir.addsGateWith" -}}
{{ if and (include "fairweir.gates" .) (not .Values.shadow) }}{{ default "webhook" (.Values.gates).addWith }}{{ end }}
{{- end }}

{{- define "fairweir.hasPolicy" -}}
{{- $guardsGate := and (include "fairweir.gates" .) (ne (toString (.Values.gates).admissionPolicy) "false") -}}
{{ if or .Values.admissionPolicy.enabled $guardsGate }}true{{ end }}
{{- end }}

{{- define "fairweir.servesWebhooks" -}}
{{ if or .Values.reviewQuotas (include "fairweir.gates" .) }}true{{ end }}
{{- end }}

{{- define "fairweir.keepsCertificate" -}}
{{ if or (include "fairweir.selfService" .) (include "fairweir.servesWebhooks" .) }}true{{ end }}
{{- end }}

{{- define "fairweir.apiPort" -}}
{{ default 9444 .Values.ports.api }}
{{- end }}

{{- define "fairweir.webhookPort" -}}
{{ default 9443 .Values.ports.webhook }}
{{- end }}

{{/* An upgrade from gate mode, whose gated pods nothing would release. */}}
{{- define "fairweir.leavesGates" -}}
{{ if not (include "fairweir.gates" .) }}{{ include "fairweir.ranWith" (dict "root" . "word" "--gates") }}{{ end }}
{{- end }}

{{/* A shadow release could take the cluster's one APIService from a real one, and answer tenants in its place. */}}
{{- define "fairweir.selfService" -}}
{{ if and .Values.selfService (not .Values.shadow) }}true{{ end }}
{{- end }}
