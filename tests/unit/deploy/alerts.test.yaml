# For `promtool test rules`. Each alert is shown firing, and quiet in the nearest case that is no fault.
rule_files: [../../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a standby is no leader, and neither is a pod that has gone
    interval: 1m
    input_series:
      - {series: 'podfit_component_active{job="podfit", component="recommender", pod="a"}', values: 1x10 stale}
      - {series: 'podfit_component_active{job="podfit", component="updater", pod="b"}', values: 1x10 0x3 1x10 0x20}
      - {series: 'podfit_component_active{job="podfit", component="updater", pod="c"}', values: 0x50}
      - {series: 'podfit_component_active{job="trial", component="recommender", pod="d"}', values: 1x50}
    alert_rule_test:
      - {alertname: PodfitNoLeader, eval_time: 14m}
      - alertname: PodfitNoLeader
        eval_time: 18m
        exp_alerts:
          - &no-recommender
            exp_labels: {severity: critical, job: podfit, component: recommender}
            exp_annotations:
              summary: No recommender is working.
              runbook_url: docs/troubleshoot.md#podfitnoleader
      - alertname: PodfitNoLeader
        eval_time: 35m
        exp_alerts:
          - *no-recommender
          - exp_labels: {severity: critical, job: podfit, component: updater}
            exp_annotations:
              summary: No updater is working.
              runbook_url: docs/troubleshoot.md#podfitnoleader

  - name: one shard that reads no usage is enough
    interval: 1m
    input_series:
      - {series: 'podfit_recommender_last_sample_timestamp_seconds{job="podfit", pod="a"}', values: 0+60x20 1200x30}
      - {series: 'podfit_recommender_last_sample_timestamp_seconds{job="podfit", pod="b"}', values: 0+60x50}
    alert_rule_test:
      - {alertname: PodfitRecommendationsStale, eval_time: 29m}
      - alertname: PodfitRecommendationsStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: The recommender has read no usage for 20m 0s.
              runbook_url: docs/troubleshoot.md#podfitrecommendationsstale

  - name: steady failures among successes
    interval: 1m
    input_series:
      - {series: 'vpa_updater_failed_in_place_update_attempts_total{job="podfit", vpa_name="a"}', values: 0+1x90}
      - {series: 'vpa_updater_in_place_updated_pods_total{job="podfit", vpa_name="b"}', values: 0+2x90}
    alert_rule_test:
      - {alertname: PodfitInPlaceResizesFailing, eval_time: 50m}
      - &resizes-failing
        alertname: PodfitInPlaceResizesFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: For an hour, over a quarter of in-place resizes have failed. The nodes may be full.
              runbook_url: docs/troubleshoot.md#podfitinplaceresizesfailing

  - name: steady failures and never a success
    interval: 1m
    input_series:
      - {series: 'vpa_updater_failed_in_place_update_attempts_total{job="podfit", vpa_name="a"}', values: 0+1x90}
    alert_rule_test: [*resizes-failing]

  - name: a few failures in a busy cluster
    interval: 1m
    input_series:
      - {series: 'vpa_updater_failed_in_place_update_attempts_total{job="podfit", vpa_name="a"}', values: 0+1x90}
      - {series: 'vpa_updater_in_place_updated_pods_total{job="podfit", vpa_name="b"}', values: 0+10x90}
    alert_rule_test:
      - {alertname: PodfitInPlaceResizesFailing, eval_time: 70m}

  - name: one burst of failures
    interval: 1m
    input_series:
      - {series: 'vpa_updater_failed_in_place_update_attempts_total{job="podfit", vpa_name="a"}', values: 0 50x90}
    alert_rule_test:
      - {alertname: PodfitInPlaceResizesFailing, eval_time: 62m}

  - name: a workload's first fallback, whose series begins with one 0
    interval: 1m
    input_series:
      - series: 'podfit_updater_fallback_evictions_total{job="podfit", vpa_namespace="shop", vpa_name="web"}'
        values: _x10 0 1x30
    alert_rule_test:
      - alertname: PodfitFellBackToEviction
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info, job: podfit, vpa_namespace: shop, vpa_name: web}
            exp_annotations:
              summary: A pod of shop/web was evicted because it could not be resized in place.
              runbook_url: docs/troubleshoot.md#podfitfellbacktoeviction
      - {alertname: PodfitFellBackToEviction, eval_time: 30m}

  - name: boosts that are late, then boosts that do not end
    interval: 1m
    input_series:
      - {series: 'podfit_updater_overdue_boosts{job="podfit"}', values: 1x5 0x10 3x20}
    alert_rule_test:
      - {alertname: PodfitBoostsNotEnding, eval_time: 5m}
      - {alertname: PodfitBoostsNotEnding, eval_time: 16m}
      - alertname: PodfitBoostsNotEnding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: Pods keep a CPU boost that should have ended (3 now).
              runbook_url: docs/troubleshoot.md#podfitboostsnotending

  - name: a blip, then an outage of the webhook
    interval: 1m
    input_series:
      - {series: 'podfit_updater_webhook_reachable{job="podfit"}', values: 0x2 1x10 0x20}
    alert_rule_test:
      - {alertname: PodfitWebhookUnreachable, eval_time: 2m}
      - {alertname: PodfitWebhookUnreachable, eval_time: 12m}
      - alertname: PodfitWebhookUnreachable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: podfit}
            exp_annotations:
              summary: The API server does not reach the webhook, so new pods are not sized and evictions have stopped.
              runbook_url: docs/troubleshoot.md#podfitwebhookunreachable

  - name: errors that go on, beside one that happened once
    interval: 1m
    input_series:
      - {series: 'podfit_admission_errors_total{job="podfit", reason="Internal"}', values: 0+1x30}
      - {series: 'podfit_admission_errors_total{job="podfit", reason="Malformed"}', values: 0 1x30}
    alert_rule_test:
      - {alertname: PodfitWebhookErrors, eval_time: 5m}
      - alertname: PodfitWebhookErrors
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit, reason: Internal}
            exp_annotations:
              summary: The webhook keeps failing to review requests, with reason Internal.
              runbook_url: docs/troubleshoot.md#podfitwebhookerrors

  - name: a certificate with 14 days and an hour left, beside a replica that has loaded none yet
    interval: 1m
    input_series:
      - {series: 'podfit_admission_certificate_expiry_timestamp_seconds{job="podfit", pod="a"}', values: 1213200x90}
      - {series: 'podfit_admission_certificate_expiry_timestamp_seconds{job="podfit", pod="b"}', values: 0x90}
    alert_rule_test:
      - {alertname: PodfitCertificateExpiring, eval_time: 59m}
      - alertname: PodfitCertificateExpiring
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: The webhook's certificate expires within 14 days, or has expired.
              runbook_url: docs/troubleshoot.md#podfitcertificateexpiring

  - name: a rival that outstays a migration
    interval: 1m
    input_series:
      - {series: 'podfit_admission_rival_webhooks{job="podfit"}', values: 0x20 1x30}
    alert_rule_test:
      - {alertname: PodfitRivalWebhook, eval_time: 30m}
      - alertname: PodfitRivalWebhook
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: Another vertical pod autoscaler's webhook also sizes pods.
              runbook_url: docs/troubleshoot.md#podfitrivalwebhook

  - name: an undone shrink names its VPA, and is over after a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'podfit_updater_undone_shrinks_total{job="podfit", vpa_namespace="shop", vpa_name="web"}', values: 0x5 1x40}
    alert_rule_test:
      - alertname: PodfitShrinkUndone
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit, vpa_namespace: shop, vpa_name: web}
            exp_annotations:
              summary: A smaller size harmed a pod of shop/web, and was undone.
              runbook_url: docs/troubleshoot.md#podfitshrinkundone
      - {alertname: PodfitShrinkUndone, eval_time: 25m}

  - name: a pod that recovers is no alert, and one that goes on dying is
    interval: 1m
    input_series:
      - {series: 'podfit_updater_crash_looping_pods{job="podfit", vpa_namespace="shop", vpa_name="cart"}', values: 1x12 stale}
      - {series: 'podfit_updater_crash_looping_pods{job="podfit", vpa_namespace="shop", vpa_name="web"}', values: 1x30}
    alert_rule_test:
      - {alertname: PodfitPodKeepsDying, eval_time: 14m}
      - alertname: PodfitPodKeepsDying
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit, vpa_namespace: shop, vpa_name: web}
            exp_annotations:
              summary: A pod of shop/web keeps dying after podfit sized it.
              runbook_url: docs/troubleshoot.md#podfitpodkeepsdying

  - name: a leak is reported with the time left, until it has gone
    interval: 1m
    input_series:
      - series: podfit_updater_leak_seconds_left{job="podfit", vpa_namespace="shop", vpa_name="web"}
        values: _ _ 300 240 stale
    alert_rule_test:
      - {alertname: PodfitMemoryLeak, eval_time: 1m}
      - alertname: PodfitMemoryLeak
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit, vpa_namespace: shop, vpa_name: web}
            exp_annotations:
              summary: A pod of shop/web seems to leak memory, and will be killed in 4m 0s.
              runbook_url: docs/troubleshoot.md#podfitmemoryleak
      - {alertname: PodfitMemoryLeak, eval_time: 5m}

  - name: a pause with no end is forgotten after a day, even across a change of leader
    interval: 1m
    input_series:
      - {series: 'podfit_updater_paused_vpas{job="podfit", level="namespace", timed="false", pod="a"}', values: 3x600 stale}
      - {series: 'podfit_updater_paused_vpas{job="podfit", level="namespace", timed="false", pod="b"}', values: _x604 3x900}
      - {series: 'podfit_updater_paused_vpas{job="podfit", level="vpa", timed="true", pod="b"}', values: 1x1500}
      - {series: 'podfit_updater_shrinks_paused{job="podfit", pod="b"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: PodfitPauseForgotten, eval_time: 23h}
      - alertname: PodfitPauseForgotten
        eval_time: 24h30m
        exp_alerts:
          - exp_labels: {severity: info, job: podfit, level: namespace}
            exp_annotations:
              summary: A pause with no end has held for a day, at the level namespace.
              runbook_url: docs/troubleshoot.md#podfitpauseforgotten
      - {alertname: PodfitShrinksPaused, eval_time: 9m}
      - alertname: PodfitShrinksPaused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: podfit}
            exp_annotations:
              summary: Shrinks are paused across the cluster, because many did harm.
              runbook_url: docs/troubleshoot.md#podfitshrinkspaused
