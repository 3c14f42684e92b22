# Generated from helm/podfit by `make manifests`. Do not edit.
groups:
- name: podfit
  rules:
  - alert: PodfitNoLeader
    expr: (sum(podfit_component_active{job="podfit", component="recommender"}) or vector(0)) < 1
    for: 5m
    labels:
      severity: critical
      component: recommender
      job: podfit
    annotations:
      summary: No recommender is working.
      runbook_url: docs/troubleshoot.md#podfitnoleader
  - alert: PodfitNoLeader
    expr: (sum(podfit_component_active{job="podfit", component="updater"}) or vector(0)) < 1
    for: 5m
    labels:
      severity: critical
      component: updater
      job: podfit
    annotations:
      summary: No updater is working.
      runbook_url: docs/troubleshoot.md#podfitnoleader
  - alert: PodfitRecommendationsStale
    expr: time() - min by (job) (podfit_recommender_last_sample_timestamp_seconds{job="podfit"}) > 600
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: The recommender has read no usage for {{ $value | humanizeDuration }}.
      runbook_url: docs/troubleshoot.md#podfitrecommendationsstale
  - alert: PodfitInPlaceResizesFailing
    expr: sum by (job) (increase(vpa_updater_failed_in_place_update_attempts_total{job="podfit"}[30m])) > 0.25 *
      (sum by (job) (increase(vpa_updater_in_place_updated_pods_total{job="podfit"}[30m])) or 0 * sum by (job) (increase(vpa_updater_failed_in_place_update_attempts_total{job="podfit"}[30m])))
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: For an hour, over a quarter of in-place resizes have failed. The nodes may be full.
      runbook_url: docs/troubleshoot.md#podfitinplaceresizesfailing
  - alert: PodfitFellBackToEviction
    expr: sum by (job, vpa_namespace, vpa_name) (increase(podfit_updater_fallback_evictions_total{job="podfit"}[15m]))
      > 0
    labels:
      severity: info
    annotations:
      summary: A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} was evicted because it could not be resized
        in place.
      runbook_url: docs/troubleshoot.md#podfitfellbacktoeviction
  - alert: PodfitShrinkUndone
    expr: sum by (job, vpa_namespace, vpa_name) (increase(podfit_updater_undone_shrinks_total{job="podfit"}[15m]))
      > 0
    labels:
      severity: warning
    annotations:
      summary: A smaller size harmed a pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }}, and was undone.
      runbook_url: docs/troubleshoot.md#podfitshrinkundone
  - alert: PodfitShrinksPaused
    expr: max by (job) (podfit_updater_shrinks_paused{job="podfit"}) > 0
    labels:
      severity: warning
    annotations:
      summary: Shrinks are paused across the cluster, because many did harm.
      runbook_url: docs/troubleshoot.md#podfitshrinkspaused
  - alert: PodfitPauseForgotten
    expr: max by (job, level) (max_over_time(podfit_updater_paused_vpas{job="podfit", timed="false"}[10m])) > 0
    for: 1d
    labels:
      severity: info
    annotations:
      summary: A pause with no end has held for a day, at the level {{ $labels.level }}.
      runbook_url: docs/troubleshoot.md#podfitpauseforgotten
  - alert: PodfitPodKeepsDying
    expr: sum by (job, vpa_namespace, vpa_name) (podfit_updater_crash_looping_pods{job="podfit"}) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} keeps dying after podfit sized it.
      runbook_url: docs/troubleshoot.md#podfitpodkeepsdying
  - alert: PodfitMemoryLeak
    expr: min by (job, vpa_namespace, vpa_name) (podfit_updater_leak_seconds_left{job="podfit"})
    labels:
      severity: warning
    annotations:
      summary: A pod of {{ $labels.vpa_namespace }}/{{ $labels.vpa_name }} seems to leak memory, and will be killed
        in {{ $value | humanizeDuration }}.
      runbook_url: docs/troubleshoot.md#podfitmemoryleak
  - alert: PodfitBoostsNotEnding
    expr: sum by (job) (podfit_updater_overdue_boosts{job="podfit"}) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: Pods keep a CPU boost that should have ended ({{ $value }} now).
      runbook_url: docs/troubleshoot.md#podfitboostsnotending
  - alert: PodfitWebhookUnreachable
    expr: min by (job) (podfit_updater_webhook_reachable{job="podfit"}) == 0
    for: 5m
    labels:
      severity: critical
    annotations:
      summary: The API server does not reach the webhook, so new pods are not sized and evictions have stopped.
      runbook_url: docs/troubleshoot.md#podfitwebhookunreachable
  - alert: PodfitWebhookErrors
    expr: sum by (job, reason) (increase(podfit_admission_errors_total{job="podfit"}[10m])) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The webhook keeps failing to review requests, with reason {{ $labels.reason }}.
      runbook_url: docs/troubleshoot.md#podfitwebhookerrors
  - alert: PodfitCertificateExpiring
    expr: min by (job) (podfit_admission_certificate_expiry_timestamp_seconds{job="podfit"} > 0) - time() < 14 *
      86400
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: The webhook's certificate expires within 14 days, or has expired.
      runbook_url: docs/troubleshoot.md#podfitcertificateexpiring
  - alert: PodfitRivalWebhook
    expr: max by (job) (podfit_admission_rival_webhooks{job="podfit"}) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Another vertical pod autoscaler's webhook also sizes pods.
      runbook_url: docs/troubleshoot.md#podfitrivalwebhook
