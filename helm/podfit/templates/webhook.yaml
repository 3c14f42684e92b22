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
    clientConfig:
      service:
        name: {{ include "podfit.name" . }}-webhook
        namespace: {{ .Release.Namespace | quote }}
      {{- /* Otherwise it is filled in at run time. Leaving it out keeps the rendering the same every time. */}}
      {{- if eq .Values.certificate.source "secret" }}
      caBundle: {{ b64enc .Values.certificate.caBundle }}
      {{- end }}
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
    {{- /* The updater probes the webhook from the release's namespace, so that is always selected. */}}
    {{- $ignored := without .Values.ignoredNamespaces .Release.Namespace }}
    {{- if or .Values.watchNamespace $ignored }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: {{ if $ignored }}NotIn{{ else }}In{{ end }}
          values: {{ $ignored | default (list .Values.watchNamespace .Release.Namespace | uniq) | toJson }}
    {{- end }}
{{- end }}
