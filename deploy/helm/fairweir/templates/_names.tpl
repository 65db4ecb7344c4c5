{{/* Names and labels, and the values that follow from other values. */}}

{{- define "fairweir.name" -}}
{{ ternary .Release.Name (print .Release.Name "-fairweir") (contains "fairweir" .Release.Name) }}
{{- end }}

{{/* For cluster-scoped objects, which releases of one name in two namespaces must not share. */}}
{{- define "fairweir.clusterName" -}}
{{ include "fairweir.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "fairweir.selector" -}}
app.kubernetes.io/name: fairweir
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fairweir.labels" -}}
{{ include "fairweir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "fairweir.metadata" -}}
name: {{ include "fairweir.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fairweir.labels" . | nindent 2 }}
{{- end }}

{{/* The name of the webhooks' Service and of its certificate's Secret. */}}
{{- define "fairweir.webhookName" -}}
{{ include "fairweir.name" . | trunc 55 | trimSuffix "-" }}-webhook
{{- end }}

{{/* The name of the aggregated API's Service. */}}
{{- define "fairweir.apiName" -}}
{{ include "fairweir.name" . | trunc 59 | trimSuffix "-" }}-api
{{- end }}

{{- define "fairweir.leaseNamespace" -}}
{{ include "fairweir.onControlPlane" . | empty | ternary .Release.Namespace "kube-system" }}
{{- end }}

{{/* The scheduler's Lease. */}}
{{- define "fairweir.leaseName" -}}
{{ include "fairweir.onControlPlane" . | empty | ternary .Values.schedulerName "kube-scheduler" }}
{{- end }}

{{/* fairweir's own Lease, in gate mode. */}}
{{- define "fairweir.gatesLeaseName" -}}
{{ include "fairweir.name" . }}-gates
{{- end }}

{{/* What the names of the ConfigMaps with usage start with; empty if none is kept. Older values have no keepUsage. */}}
{{- define "fairweir.usageName" -}}
{{ if ne (toString .Values.keepUsage) "false" }}{{ include "fairweir.name" . }}-usage{{ end }}
{{- end }}

{{/* YAML reads a bare on or off as a boolean. */}}
{{- define "fairweir.reclaim" -}}
{{- $mode := .Values.serve.reclaim -}}
{{ kindIs "bool" $mode | ternary (ternary "on" "off" (not (empty $mode))) $mode }}
{{- end }}

{{/* These two are "true" or empty. */}}
{{- define "fairweir.failsOpen" -}}
{{ if or .Values.failOpen .Values.shadow }}true{{ end }}
{{- end }}

{{- define "fairweir.binds" -}}
{{ if and .Values.bind (not .Values.shadow) (not (include "fairweir.gates" .)) }}true{{ end }}
{{- end }}

{{- define "fairweir.bindWarning" -}}
WARNING: bind=true guarantees nothing with failOpen=true. The scheduler binds a pod that an ignorable binder refuses.
{{- end }}
