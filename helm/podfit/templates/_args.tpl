{{/* A container's arguments, as a YAML list. Takes root, process, components, shard and metricsPort. */}}
{{- define "podfit.args" -}}
{{- $values := .root.Values -}}
- {{ ternary "run" .process (eq .process "single") }}
- --address=:{{ .metricsPort }}
- --log-format={{ $values.logFormat }}
- --v={{ $values.verbosity }}
{{- with $values.watchNamespace }}
- --vpa-object-namespace={{ . }}
{{- end }}
{{- with $values.ignoredNamespaces }}
- --ignored-vpa-object-namespaces={{ join "," . }}
{{- end }}
{{- with $values.featureGates }}
{{- $gates := list }}
{{- range $name, $on := . }}{{ $gates = append $gates (printf "%s=%t" $name $on) }}{{ end }}
- --feature-gates={{ join "," $gates }}
{{- end }}
{{- if $values.dryRun }}
- --dry-run
{{- end }}
{{- if ne .process "admission" }}
- --leader-elect
- --leader-elect-resource-namespace={{ .root.Release.Namespace }}
{{- if gt (int $values.shards) 1 }}
- --shard-count={{ $values.shards }}
- --shard-index={{ .shard }}
{{- end }}
{{- end }}
{{- if ne .process "recommender" }}
{{- with $values.maxAllowedCpuBoost }}
- --max-allowed-cpu-boost={{ . }}
{{- end }}
{{- if $values.capToNodeSize }}
- --cap-to-node-size
{{- end }}
{{- end }}
{{- range .components }}
{{- include (printf "podfit.args.%s" .) $.root }}
{{- range (index $values .).extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podfit.args.recommender" }}
{{- if .Values.attachByLabel }}
- --attach-by-label
{{- end }}
{{- if .Values.monitoring.containerMetrics }}
- --container-metrics
{{- end }}
{{- end }}

{{- define "podfit.args.updater" }}
- --in-place-skip-disruption-budget={{ .Values.updater.inPlaceSkipDisruptionBudget }}
{{- if not (include "podfit.readsKubelets" .) }}
- --read-kubelets=false
{{- else if .Values.kubelets.insecureTls }}
- --kubelet-insecure-tls
{{- else if .Values.kubelets.certificateAuthority }}
- --kubelet-certificate-authority=/etc/kubelet-ca/ca.crt
{{- end }}
{{- end }}

{{- define "podfit.args.admission" }}
- --port={{ .Values.webhook.port }}
- --register-webhook=false
- --webhook-config-name={{ include "podfit.clusterName" . }}
- --webhook-service={{ include "podfit.name" . }}-webhook
{{- if eq .Values.certificate.source "self" }}
- --tls-secret={{ include "podfit.certificateSecret" . }}
{{- else }}
- --tls-cert-file=/etc/tls-certs/tls.crt
- --tls-private-key=/etc/tls-certs/tls.key
- --reload-cert
{{- end }}
{{- if .Values.webhook.migrateToInPlace }}
- --migrate-to-in-place
{{- end }}
{{- end }}
