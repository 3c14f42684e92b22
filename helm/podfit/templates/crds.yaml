{{- /* Templates rather than a crds/ folder, which Helm never upgrades. */ -}}
{{- if and .Values.crds.install (not .Values.dryRun) }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if or $.Values.crds.takeOver (not (include "podfit.isForeignCrd" (list $ $crd.metadata.name))) }}
{{- /* Deleting a CRD deletes every object of its kind. */}}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata.annotations "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
