{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podfit.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podfit.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port := list "metrics" "webhook" }}
    - ports:
        - {protocol: TCP, port: {{ $port }}}
      {{- with index $.Values.networkPolicy (printf "%sFrom" $port) }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if and .Values.networkPolicy.egress (include "podfit.readsKubelets" .) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podfit.metadata" (list . "-kubelets") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podfit.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ ternary "single" "updater" (eq .Values.profile "single") }}
  policyTypes: [Egress]
  egress:
    - ports:
        - {protocol: TCP, port: 10250}
      {{- with .Values.networkPolicy.kubeletsTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
