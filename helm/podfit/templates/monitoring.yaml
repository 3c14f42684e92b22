apiVersion: v1
kind: Service
metadata:
  {{- include "podfit.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "podfit.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8942, targetPort: metrics}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "podfit.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "podfit.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "podfit.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      {{- /* The series' `container` label names the workload's container, not ours. */}}
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "podfit.clusterName" $ }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "podfit.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "podfit.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: podfit
      rules:
        {{- include "podfit.alerts" $ | trim | nindent 8 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "podfit.clusterName" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "podfit.labels" $ | fromYaml | merge (dict) .labels | toYaml | nindent 4 }}
data:
  podfit.json: {{ $.Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
{{- end }}
