{{- $metricsPorts := dict "recommender" 8942 "updater" 8943 "admission" 8944 "single" 8942 }}
{{- range $process, $components := include "podfit.processes" . | fromYaml }}
{{- $own := index $.Values $process }}
{{- $metricsPort := get $metricsPorts $process }}
{{- $servesWebhook := has "admission" $components }}
{{- $onHostNetwork := and $servesWebhook $.Values.webhook.hostNetwork }}
{{- $mountsCertificate := and $servesWebhook (ne $.Values.certificate.source "self") }}
{{- $mountsKubeletCa := and (has "updater" $components) $.Values.kubelets.certificateAuthority }}
{{- $shards := ternary 1 (int $.Values.shards) $servesWebhook }}
{{- range $shard := until $shards }}
{{- $suffix := printf "-%s" $process }}
{{- $selector := include "podfit.selector" $ | fromYaml | merge (dict "app.kubernetes.io/component" $process) }}
{{- if gt $shards 1 }}
{{- $suffix = printf "%s-%d" $suffix $shard }}
{{- $_ := set $selector "podfit/shard" (toString $shard) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podfit.metadata" (list $ $suffix) | nindent 2 }}
    app.kubernetes.io/component: {{ $process }}
spec:
  replicas: {{ $own.replicas }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      {{- /* On the host's network a new pod may need the port that the old one holds. */}}
      maxSurge: {{ ternary 0 1 $onHostNetwork }}
      maxUnavailable: {{ ternary 1 0 $onHostNetwork }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (dict) $selector $.Values.pod.labels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy ($.Values.pod.annotations | default dict) }}
      {{- if $mountsKubeletCa }}
      {{- /* The updater reads the file once, so a change must replace its pods. */}}
      {{- $_ := set $annotations "checksum/kubelet-ca" (sha256sum $.Values.kubelets.certificateAuthority) }}
      {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podfit.name" $ }}-{{ $process }}
      enableServiceLinks: false
      {{- with include "podfit.priorityClass" $ }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $onHostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with $.Values.image.pullSecrets }}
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
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
        {{- end }}
      containers:
        - name: podfit
          image: {{ include "podfit.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            {{- include "podfit.args" (dict "root" $ "process" $process "components" $components "shard" $shard "metricsPort" $metricsPort) | nindent 12 }}
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with $.Values.pod.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $metricsPort }}}
            {{- if $servesWebhook }}
            - {name: webhook, containerPort: {{ $.Values.webhook.port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /health-check, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $mountsCertificate }}
            - {name: certificate, mountPath: /etc/tls-certs, readOnly: true}
            {{- end }}
            {{- if $mountsKubeletCa }}
            - {name: kubelet-ca, mountPath: /etc/kubelet-ca, readOnly: true}
            {{- end }}
            {{- with $.Values.pod.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if $mountsCertificate }}
        - name: certificate
          secret:
            secretName: {{ include "podfit.certificateSecret" $ | quote }}
        {{- end }}
        {{- if $mountsKubeletCa }}
        - name: kubelet-ca
          configMap:
            name: {{ include "podfit.name" $ }}-kubelet-ca
        {{- end }}
        {{- with $.Values.pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if and $.Values.podDisruptionBudget.enabled (gt (int $own.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podfit.metadata" (list $ $suffix) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
