{{- if .Values.admission.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "podfit.metadata" (list . "-webhook") | nindent 2 }}
spec:
  selector:
    {{- include "podfit.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ include "podfit.webhookProcess" . }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "podfit.webhookConfiguration" . }}
  labels:
    {{- include "podfit.labels" . | nindent 4 }}
  {{- if eq .Values.certificate.source "cert-manager" }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "podfit.name" . }}-webhook
  {{- end }}
webhooks:
  - name: {{ if .Values.dryRun }}dry-run.{{ end }}vpa.k8s.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    {{- /* A sidecar injected after us may leave less room, and the sizes are then trimmed again. */}}
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ ternary "Ignore" .Values.webhook.failurePolicy .Values.dryRun }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "podfit.clientConfig" . | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - operations: [CREATE, UPDATE]
        apiGroups: [autoscaling.k8s.io]
        apiVersions: ["*"]
        resources: [verticalpodautoscalers]
    {{- /* Our own pods never wait for the webhook, whatever the failure policy. */}}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [podfit]}
    {{- $ignored := .Values.ignoredNamespaces }}
    {{- $watched := .Values.watchNamespace }}
    {{- if or $ignored $watched }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: {{ if $ignored }}NotIn{{ else }}In{{ end }}
          values: {{ $ignored | default (list $watched) | toJson }}
    {{- end }}
  {{- if and (has .Release.Namespace $ignored) (not .Values.dryRun) }}
  {{- /* The updater probes the webhook from the release's namespace. */}}
  - name: probe.vpa.k8s.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    {{- include "podfit.clientConfig" . | nindent 4 }}
    rules:
      - {operations: [CREATE], apiGroups: [autoscaling.k8s.io], apiVersions: [v1], resources: [verticalpodautoscalers]}
    objectSelector:
      matchLabels: {podfit/probe: ask}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
  {{- end }}
{{- end }}

{{- define "podfit.clientConfig" -}}
clientConfig:
  service:
    name: {{ include "podfit.name" . }}-webhook
    namespace: {{ .Release.Namespace | quote }}
  {{- /* Otherwise it is filled in at run time. Leaving it out keeps the rendering the same every time. */}}
  {{- if eq .Values.certificate.source "secret" }}
  caBundle: {{ b64enc .Values.certificate.caBundle }}
  {{- end }}
{{- end }}
