{{- /* Combinations that the schema cannot refuse with a useful message. */ -}}
{{- with .Values }}
{{- if and .watchNamespace .ignoredNamespaces }}
{{- fail "watchNamespace and ignoredNamespaces exclude each other" }}
{{- end }}
{{- if and (gt (int .shards) 1) (or .watchNamespace (eq .profile "single")) }}
{{- fail "shards above 1 needs profile=split and no watchNamespace" }}
{{- end }}
{{- if and (eq .profile "single") (not (and .recommender.enabled .updater.enabled .admission.enabled)) }}
{{- fail "profile=single runs all three components; to disable one, use profile=split" }}
{{- end }}
{{- if and .updater.enabled (not .admission.enabled) }}
{{- fail "the updater needs the webhook to size the pods that it replaces: set admission.enabled=true or updater.enabled=false" }}
{{- end }}
{{- if and .attachByLabel (not .recommender.enabled) }}
{{- fail "attachByLabel needs recommender.enabled=true" }}
{{- end }}
{{- if and (eq .certificate.source "secret") (not (and .certificate.secretName (contains "BEGIN CERTIFICATE" .certificate.caBundle))) }}
{{- fail "certificate.source=secret needs certificate.secretName, and the CA as PEM in certificate.caBundle (use --set-file)" }}
{{- end }}
{{- if and .kubelets.certificateAuthority .kubelets.insecureTls }}
{{- fail "kubelets.certificateAuthority and kubelets.insecureTls exclude each other" }}
{{- end }}

{{- /* As extraArgs, these would disagree with the roles, the probes or another component. */ -}}
{{- $valueOfFlag := dict
  "attach-by-label" "attachByLabel"
  "dry-run" "dryRun"
  "feature-gates" "featureGates"
  "ignored-vpa-object-namespaces" "ignoredNamespaces"
  "max-allowed-cpu-boost" "maxAllowedCpuBoost"
  "cap-to-node-size" "capToNodeSize"
  "port" "webhook.port"
  "read-kubelets" "kubelets.read"
  "shard-count" "shards"
  "shard-index" "shards"
  "vpa-object-namespace" "watchNamespace"
}}
{{- range concat .recommender.extraArgs .updater.extraArgs .admission.extraArgs }}
{{- $flag := regexFind "[^=]*" . | replace "_" "-" | trimAll "-" }}
{{- if regexMatch "^(address|leader-elect|leader-elect-resource-name.*|.*status-lease-name.*)$" $flag }}
{{- fail (printf "--%s cannot be in extraArgs: the chart's roles and probes depend on it" $flag) }}
{{- end }}
{{- with get $valueOfFlag $flag }}
{{- fail (printf "set the value %s instead of passing --%s in extraArgs" . $flag) }}
{{- end }}
{{- end }}
{{- end }}
