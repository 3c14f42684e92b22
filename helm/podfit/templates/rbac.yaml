{{- $name := include "podfit.name" . }}
{{- $clusterName := include "podfit.clusterName" . }}
{{- range $process, $components := include "podfit.processes" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podfit.metadata" (list $ (printf "-%s" $process)) | nindent 2 }}

{{- /* Gather the rules by the namespace they apply in, "" being the whole cluster. */}}
{{- $places := dict "cluster" "" "watched" $.Values.watchNamespace "own" $.Release.Namespace "probed" ($.Values.watchNamespace | default $.Release.Namespace) }}
{{- $rulesIn := dict }}
{{- range $component := prepend $components "common" }}
{{- range $place, $rules := include (printf "podfit.rules.%s" $component) $ | fromYaml }}
{{- $namespace := get $places $place }}
{{- $_ := set $rulesIn $namespace (concat (get $rulesIn $namespace | default list) ($rules | default list) | uniq) }}
{{- end }}
{{- end }}

{{- range $namespace, $rules := $rulesIn }}
{{- if $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $metadata := dict "labels" (include "podfit.labels" $ | fromYaml) }}
{{- $_ := set $metadata "name" (printf "%s-%s" (ternary $name $clusterName (eq $namespace $.Release.Namespace)) $process) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-{{ $process }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
