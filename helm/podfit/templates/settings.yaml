{{- /* An upgrade keeps annotations that the chart did not write, such as a pause. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: podfit-cluster-settings{{ include "podfit.dryRunSuffix" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podfit.labels" . | nindent 4 }}
  {{- with .Values.settings }}
  annotations:
    {{- range $key, $value := . }}
    {{ $key }}: {{ toString $value | quote }}
    {{- end }}
  {{- end }}
