{{- $name := include "podfit.name" . }}
{{- if and .Values.admission.enabled (eq .Values.certificate.source "self") }}
{{- /* The webhook fills it in. Shipping it empty spares the right to create Secrets, and uninstalling removes it. */}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "podfit.metadata" (list . "-tls") | nindent 2 }}
type: Opaque
{{- end }}
{{- if and .Values.admission.enabled (eq .Values.certificate.source "cert-manager") }}
{{- if not .Values.certificate.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podfit.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
{{- /* A long-lived CA, so that renewing the serving pair does not change what the API server must trust. */}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podfit.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h0m0s
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podfit.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podfit.metadata" (list . "-webhook") | nindent 2 }}
spec:
  secretName: {{ include "podfit.certificateSecret" . }}
  dnsNames: [{{ $name }}-webhook.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef:
    {{- .Values.certificate.issuerRef | default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) | toYaml | nindent 4 }}
{{- end }}
