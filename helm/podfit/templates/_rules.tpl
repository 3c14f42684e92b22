{{/*
What each component may do, by where: "watched" namespaces, our "own", the "probed" one, or the "cluster".
Kubernetes cannot confine `create` to a name.
*/}}

{{- define "podfit.rules.common" -}}
watched:
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
  {{- if not .Values.dryRun }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
  {{- range .Values.rbac.extraRules }}
  - {{ toJson . }}
  {{- end }}
{{- /* The settings that VPAs inherit. */}}
cluster:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]{{ with .Values.watchNamespace }}, resourceNames: [{{ quote . }}]{{ end }}}
own:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podfit-cluster-settings{{ include "podfit.dryRunSuffix" . }}]
    verbs: [list, watch]
{{- end }}

{{/* What bounds a pod's size. */}}
{{- define "podfit.rules.sizing" }}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [list, watch]}
{{- end }}

{{/* Takes (list root leaseName). */}}
{{- define "podfit.rules.election" }}
{{- $root := first . }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, update]
    resourceNames:
      {{- $shards := int $root.Values.shards }}
      {{- range $shard := until $shards }}
      - {{ last $ }}{{ if gt $shards 1 }}-shard-{{ $shard }}{{ end }}{{ include "podfit.dryRunSuffix" $root }}
      {{- end }}
{{- end }}

{{/* A component publishes its settings for `podfit explain`. Takes (list root component). */}}
{{- define "podfit.rules.settings" }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podfit-{{ last . }}-settings{{ include "podfit.dryRunSuffix" (first .) }}]
    verbs: [get, update]
{{- end }}

{{- define "podfit.rules.recommender" -}}
watched:
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  {{- if regexMatch "use.external.metrics" (join " " .Values.recommender.extraArgs) }}
  - {apiGroups: [external.metrics.k8s.io], resources: ["*"], verbs: [list]}
  {{- end }}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [list, watch]}
  {{- if not .Values.dryRun }}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [create, patch, delete]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch]}
  {{- if .Values.attachByLabel }}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [create, patch, delete]}
  {{- end }}
  {{- end }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if .Values.attachByLabel }}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- end }}
own:
  {{- include "podfit.rules.settings" (list . "recommender") }}
  {{- include "podfit.rules.election" (list . "vpa-recommender-lease") }}
{{- end }}

{{- define "podfit.rules.updater" -}}
watched:
  {{- include "podfit.rules.sizing" . }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}
  {{- if not .Values.dryRun }}
  - {apiGroups: [""], resources: [pods, pods/resize], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers, verticalpodautoscalers/status], verbs: [patch]}
  {{- if .Values.retargetHpas }}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [patch]}
  {{- end }}
  {{- end }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if include "podfit.readsKubelets" . }}
  - {apiGroups: [""], resources: [nodes/metrics, nodes/stats], verbs: [get]}
  {{- end }}
own:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vpa-admission-controller{{ include "podfit.dryRunSuffix" . }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update]
    resourceNames:
      {{- $shards := int .Values.shards }}
      {{- range $shard := until $shards }}
      - podfit-updater-signals{{ if gt $shards 1 }}-shard-{{ $shard }}{{ end }}{{ include "podfit.dryRunSuffix" $ }}
      {{- end }}
  {{- include "podfit.rules.settings" (list . "updater") }}
  {{- if not .Values.dryRun }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update]
    resourceNames:
      {{- $shards := int .Values.shards }}
      {{- range $shard := until $shards }}
      - podfit-savings{{ if gt $shards 1 }}-shard-{{ $shard }}{{ end }}
      {{- end }}
  {{- end }}
  {{- /* It pauses all shrinks when many are undone. */}}
  {{- if not .Values.dryRun }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [podfit-cluster-settings], verbs: [patch]}
  {{- end }}
  {{- include "podfit.rules.election" (list . "vpa-updater") }}
{{- /* It proves that the webhook is reached by creating a VPA with dryRun=All. */}}
{{- if not .Values.dryRun }}
probed:
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [create]}
{{- end }}
{{- end }}

{{- define "podfit.rules.admission" -}}
watched:
  {{- include "podfit.rules.sizing" . }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ include "podfit.webhookConfiguration" . }}]
    verbs: [get{{ if eq .Values.certificate.source "self" }}, patch{{ end }}]
own:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vpa-admission-controller{{ include "podfit.dryRunSuffix" . }}]
    verbs: [get, update]
  {{- if eq .Values.certificate.source "self" }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "podfit.certificateSecret" . }}], verbs: [get, patch]}
  {{- end }}
{{- end }}
