{{/* Short enough for the longest suffix, -recommender-NN, within a label's 63 characters. */}}
{{- define "podfit.name" -}}
{{- ternary .Release.Name (printf "%s-podfit" .Release.Name) (contains "podfit" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* For objects outside the release's namespace, which releases of the same name must not share. */}}
{{- define "podfit.clusterName" -}}
{{- include "podfit.name" . }}{{ if ne .Release.Namespace "podfit" }}-{{ .Release.Namespace }}{{ end -}}
{{- end }}

{{/* A dry run appends this to the names of its Leases and of its webhook configuration. */}}
{{- define "podfit.dryRunSuffix" -}}
{{- if .Values.dryRun }}-dry-run{{ end -}}
{{- end }}

{{- define "podfit.webhookConfiguration" -}}
{{- include "podfit.clusterName" . }}{{ include "podfit.dryRunSuffix" . -}}
{{- end }}

{{- define "podfit.certificateSecret" -}}
{{- if eq .Values.certificate.source "secret" }}{{ .Values.certificate.secretName }}
{{- else if eq .Values.certificate.source "self" }}{{ include "podfit.name" . }}-tls
{{- else }}{{ include "podfit.name" . }}-issued-tls
{{- end -}}
{{- end }}

{{- define "podfit.priorityClass" -}}
{{- .Values.priorityClass.name | default (ternary (include "podfit.clusterName" .) "" .Values.priorityClass.create) -}}
{{- end }}

{{- define "podfit.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{- define "podfit.selector" -}}
app.kubernetes.io/name: podfit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podfit.labels" -}}
{{ include "podfit.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name, namespace and labels of an object. Takes (list root suffix). */}}
{{- define "podfit.metadata" -}}
{{- $root := first . -}}
name: {{ include "podfit.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "podfit.labels" $root | nindent 2 }}
{{- end }}

{{/* Each kind of process, by the name of its values, with the components that it runs. */}}
{{- define "podfit.processes" -}}
{{- if eq .Values.profile "single" -}}
single: [recommender, updater, admission]
{{- else -}}
{{- range list "recommender" "updater" "admission" }}
{{- if (index $.Values .).enabled }}
{{ . }}: [{{ . }}]
{{- end }}
{{- end }}
{{- end -}}
{{- end }}

{{/* Empty if the updater does not. */}}
{{- define "podfit.readsKubelets" -}}
{{- $read := toString .Values.kubelets.read -}}
{{- if and .Values.updater.enabled (or (eq $read "true") (and (eq $read "auto") (not .Values.watchNamespace))) -}}
true
{{- end -}}
{{- end }}

{{- define "podfit.webhookProcess" -}}
{{- ternary "single" "admission" (eq .Values.profile "single") -}}
{{- end }}

{{/* Not empty if the CRD exists and is not this release's. Takes (list root name). */}}
{{- define "podfit.isForeignCrd" -}}
{{- $release := (first .).Release -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (last .) -}}
{{- $notes := .metadata.annotations | default dict -}}
{{- if or (ne (get $notes "meta.helm.sh/release-name") $release.Name) (ne (get $notes "meta.helm.sh/release-namespace") $release.Namespace) -}}
true
{{- end -}}
{{- end -}}
{{- end }}
