{{/* Prometheus alerting rules. Each has a section in docs/troubleshoot.md. */}}
{{- define "podfit.alerts" }}
{{- $job := printf "job=%q" (include "podfit.clusterName" .) }}
{{- $runbook := .Values.monitoring.prometheusRule.runbookUrl }}
{{- $failures := printf "sum by (job) (increase(vpa_updater_failed_in_place_update_attempts_total{%s}[30m]))" $job }}

{{- range $component := list "recommender" "updater" }}
{{- if (index $.Values $component).enabled }}
- alert: PodfitNoLeader
  expr: (sum(podfit_component_active{ {{- $job }}, component="{{ $component }}"}) or vector(0)) < {{ $.Values.shards }}
  for: 5m
  labels: {severity: critical, component: {{ $component }}, job: {{ include "podfit.clusterName" $ }}}
  annotations:
    summary: No {{ $component }} is working{{ if gt (int $.Values.shards) 1 }} in at least one shard{{ end }}.
    runbook_url: {{ $runbook }}#podfitnoleader
{{- end }}
{{- end }}

{{- if .Values.recommender.enabled }}
- alert: PodfitRecommendationsStale
  expr: time() - min by (job) (podfit_recommender_last_sample_timestamp_seconds{ {{- $job }}}) > 600
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: {{`The recommender has read no usage for {{ $value | humanizeDuration }}.`}}
    runbook_url: {{ $runbook }}#podfitrecommendationsstale
{{- end }}

{{- if .Values.updater.enabled }}
{{- /* One bad moment leaves the 30-minute window before the hour is up. */}}
- alert: PodfitInPlaceResizesFailing
  expr: >-
    {{ $failures }}
    > 0.25 * (sum by (job) (increase(vpa_updater_in_place_updated_pods_total{ {{- $job }}}[30m])) or 0 * {{ $failures }})
  for: 1h
  labels: {severity: warning}
  annotations:
    summary: For an hour, over a quarter of in-place resizes have failed. The nodes may be full.
    runbook_url: {{ $runbook }}#podfitinplaceresizesfailing
- alert: PodfitFellBackToEviction
  expr: sum by (job, vpa_namespace, vpa_name) (increase(podfit_updater_fallback_evictions_total{ {{- $job }}}[15m])) > 0
  labels: {severity: info}
  annotations:
    summary: {{`A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} was evicted because it could not be resized in place.`}}
    runbook_url: {{ $runbook }}#podfitfellbacktoeviction
{{- if not .Values.dryRun }}
- alert: PodfitShrinkUndone
  expr: sum by (job, vpa_namespace, vpa_name) (increase(podfit_updater_undone_shrinks_total{ {{- $job }}}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: {{`A smaller size harmed a pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }}, and was undone.`}}
    runbook_url: {{ $runbook }}#podfitshrinkundone
- alert: PodfitShrinksPaused
  expr: max by (job) (podfit_updater_shrinks_paused{ {{- $job }}}) > 0
  labels: {severity: warning}
  annotations:
    summary: Shrinks are paused across the cluster, because many did harm.
    runbook_url: {{ $runbook }}#podfitshrinkspaused
{{- /* The range bridges a change of leader, which would start the day again. */}}
- alert: PodfitPauseForgotten
  expr: max by (job, level) (max_over_time(podfit_updater_paused_vpas{ {{- $job }}, timed="false"}[10m])) > 0
  for: 1d
  labels: {severity: info}
  annotations:
    summary: {{`A pause with no end has held for a day, at the level {{ $labels.level }}.`}}
    runbook_url: {{ $runbook }}#podfitpauseforgotten
- alert: PodfitPodKeepsDying
  expr: sum by (job, vpa_namespace, vpa_name) (podfit_updater_crash_looping_pods{ {{- $job }}}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{`A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} keeps dying after podfit sized it.`}}
    runbook_url: {{ $runbook }}#podfitpodkeepsdying
- alert: PodfitMemoryLeak
  expr: min by (job, vpa_namespace, vpa_name) (podfit_updater_leak_seconds_left{ {{- $job }}})
  labels: {severity: warning}
  annotations:
    summary: {{`A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} seems to leak memory, and will be killed in {{ $value | humanizeDuration }}.`}}
    runbook_url: {{ $runbook }}#podfitmemoryleak
- alert: PodfitBoostsNotEnding
  expr: sum by (job) (podfit_updater_overdue_boosts{ {{- $job }}}) > 0
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: {{`Pods keep a CPU boost that should have ended ({{ $value }} now).`}}
    runbook_url: {{ $runbook }}#podfitboostsnotending
- alert: PodfitWebhookUnreachable
  expr: min by (job) (podfit_updater_webhook_reachable{ {{- $job }}}) == 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The API server does not reach the webhook, so new pods are not sized and evictions have stopped.
    runbook_url: {{ $runbook }}#podfitwebhookunreachable
{{- end }}
{{- end }}

{{- if .Values.admission.enabled }}
- alert: PodfitWebhookErrors
  expr: sum by (job, reason) (increase(podfit_admission_errors_total{ {{- $job }}}[10m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{`The webhook keeps failing to review requests, with reason {{ $labels.reason }}.`}}
    runbook_url: {{ $runbook }}#podfitwebhookerrors
- alert: PodfitCertificateExpiring
  expr: min by (job) (podfit_admission_certificate_expiry_timestamp_seconds{ {{- $job }}} > 0) - time() < 14 * 86400
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The webhook's certificate expires within 14 days, or has expired.
    runbook_url: {{ $runbook }}#podfitcertificateexpiring
- alert: PodfitRivalWebhook
  expr: max by (job) (podfit_admission_rival_webhooks{ {{- $job }}}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: Another vertical pod autoscaler's webhook also sizes pods.
    runbook_url: {{ $runbook }}#podfitrivalwebhook
{{- end }}
{{- end }}
