{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "podfit.priorityClass" . | quote }}
  labels:
    {{- include "podfit.labels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
description: Keeps podfit running when nodes are full, which is when boosts most need to end.
{{- end }}
