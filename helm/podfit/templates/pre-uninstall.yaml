{{- /*
Left out of `helm template`, where a lookup finds nothing: whatever applies that output would run the Job at once.
*/}}
{{- $processes := include "podfit.processes" . | fromYaml }}
{{- if and $processes (lookup "v1" "Namespace" "" "default") }}
{{- $name := printf "%s-pre-uninstall" (include "podfit.name" .) }}
{{- $clusterName := printf "%s-pre-uninstall" (include "podfit.clusterName" .) }}
{{- /* It ends boosts with the updater's rights, and has the others below only while it runs. */}}
{{- $process := ternary "updater" (keys $processes | sortAlpha | last) (hasKey $processes "updater") }}
{{- $account := printf "%s-%s" (include "podfit.name" .) $process }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $roles := dict "Role" (list
  (dict "apiGroups" (list "apps") "resources" (list "deployments") "verbs" (list "list"))
  (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list"))
  (dict "apiGroups" (list "apps") "resources" (list "deployments/scale") "verbs" (list "patch"))) }}
{{- if .Values.admission.enabled }}
{{- $_ := set $roles "ClusterRole" (list (dict
  "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "mutatingwebhookconfigurations")
  "resourceNames" (list (include "podfit.webhookConfiguration" .)) "verbs" (list "delete"))) }}
{{- end }}
{{- range $kind, $rules := $roles }}
{{- $metadata := dict "name" $clusterName "labels" (include "podfit.labels" $ | fromYaml) "annotations" $hook }}
{{- if eq $kind "Role" }}{{ $metadata = merge (dict "name" $name "namespace" $.Release.Namespace) $metadata }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "podfit.metadata" (list . "-pre-uninstall") | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  backoffLimit: 1
  activeDeadlineSeconds: 280  # within Helm's default timeout
  template:
    metadata:
      labels:
        {{- include "podfit.selector" . | fromYaml | merge (dict "app.kubernetes.io/component" "pre-uninstall") | mergeOverwrite (deepCopy .Values.pod.labels) | toYaml | nindent 8 }}
      {{- with .Values.pod.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account }}
      enableServiceLinks: false
      {{- with include "podfit.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "securityContext" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values.pod $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: podfit
          image: {{ include "podfit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [pre-uninstall, "--namespace={{ .Release.Namespace }}", "--release={{ .Release.Name }}"]
          {{- with .Values.pod.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml (index .Values $process).resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
{{- end }}
