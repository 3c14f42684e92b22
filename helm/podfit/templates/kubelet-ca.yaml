{{- if and .Values.updater.enabled .Values.kubelets.certificateAuthority }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podfit.metadata" (list . "-kubelet-ca") | nindent 2 }}
data:
  ca.crt: {{ quote .Values.kubelets.certificateAuthority }}
{{- end }}
