# Generated from helm/podfit by `make manifests`. Do not edit.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
value: 1000000
description: Keeps podfit running when nodes are full, which is when boosts most need to end.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podfit-admission
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: admission
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podfit-recommender
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: recommender
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podfit-updater
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: updater
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfit-admission
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfit-recommender
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfit-updater
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: Secret
metadata:
  name: podfit-tls
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podfit-cluster-settings
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-admission
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - replicationcontrollers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - '*'
  resources:
  - '*/scale'
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - podfit
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - patch
- apiGroups:
  - ''
  resources:
  - limitranges
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-recommender
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - replicationcontrollers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - '*'
  resources:
  - '*/scale'
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalercheckpoints
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalercheckpoints
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-updater
rules:
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  - replicationcontrollers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - '*'
  resources:
  - '*/scale'
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes/metrics
  - nodes/stats
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - limitranges
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledobjects
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - podgroups
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - pods
  - pods/resize
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  - verticalpodautoscalers/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-admission
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podfit-admission
subjects:
- kind: ServiceAccount
  name: podfit-admission
  namespace: podfit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-recommender
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podfit-recommender
subjects:
- kind: ServiceAccount
  name: podfit-recommender
  namespace: podfit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-updater
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podfit-updater
subjects:
- kind: ServiceAccount
  name: podfit-updater
  namespace: podfit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-admission
  namespace: podfit
rules:
- apiGroups:
  - ''
  resourceNames:
  - podfit-cluster-settings
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - vpa-admission-controller
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resourceNames:
  - podfit-tls
  resources:
  - secrets
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-recommender
  namespace: podfit
rules:
- apiGroups:
  - ''
  resourceNames:
  - podfit-cluster-settings
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - podfit-recommender-settings
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - vpa-recommender-lease
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-updater
  namespace: podfit
rules:
- apiGroups:
  - ''
  resourceNames:
  - podfit-cluster-settings
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - vpa-admission-controller
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - podfit-updater-signals
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - podfit-updater-settings
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resourceNames:
  - podfit-savings
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ''
  resourceNames:
  - podfit-cluster-settings
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - vpa-updater
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-admission
  namespace: podfit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfit-admission
subjects:
- kind: ServiceAccount
  name: podfit-admission
  namespace: podfit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-recommender
  namespace: podfit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfit-recommender
subjects:
- kind: ServiceAccount
  name: podfit-recommender
  namespace: podfit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/name: podfit
    app.kubernetes.io/version: 0.1.0
  name: podfit-updater
  namespace: podfit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfit-updater
subjects:
- kind: ServiceAccount
  name: podfit-updater
  namespace: podfit
---
apiVersion: v1
kind: Service
metadata:
  name: podfit-metrics
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
  ports:
  - name: metrics
    port: 8942
    targetPort: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: podfit-webhook
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/component: admission
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podfit-admission
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: admission
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/component: admission
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
  template:
    metadata:
      labels:
        app.kubernetes.io/component: admission
        app.kubernetes.io/instance: podfit
        app.kubernetes.io/name: podfit
    spec:
      serviceAccountName: podfit-admission
      enableServiceLinks: false
      priorityClassName: podfit
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: admission
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: admission
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      containers:
      - name: podfit
        image: localhost/podfit:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - admission
        - --address=:8944
        - --log-format=text
        - --v=4
        - --port=8000
        - --register-webhook=false
        - --webhook-config-name=podfit
        - --webhook-service=podfit-webhook
        - --tls-secret=podfit-tls
        env:
        - name: NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8944
        - name: webhook
          containerPort: 8000
        startupProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 15
          timeoutSeconds: 10
          failureThreshold: 4
        readinessProbe:
          httpGet:
            path: /ready
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: 8Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podfit-recommender
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: recommender
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/component: recommender
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
  template:
    metadata:
      labels:
        app.kubernetes.io/component: recommender
        app.kubernetes.io/instance: podfit
        app.kubernetes.io/name: podfit
    spec:
      serviceAccountName: podfit-recommender
      enableServiceLinks: false
      priorityClassName: podfit
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: recommender
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: recommender
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      containers:
      - name: podfit
        image: localhost/podfit:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - recommender
        - --address=:8942
        - --log-format=text
        - --v=4
        - --leader-elect
        - --leader-elect-resource-namespace=podfit
        env:
        - name: NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8942
        startupProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 15
          timeoutSeconds: 10
          failureThreshold: 4
        readinessProbe:
          httpGet:
            path: /ready
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 160Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: 8Mi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podfit-updater
  namespace: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
    app.kubernetes.io/component: updater
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/component: updater
      app.kubernetes.io/instance: podfit
      app.kubernetes.io/name: podfit
  template:
    metadata:
      labels:
        app.kubernetes.io/component: updater
        app.kubernetes.io/instance: podfit
        app.kubernetes.io/name: podfit
    spec:
      serviceAccountName: podfit-updater
      enableServiceLinks: false
      priorityClassName: podfit
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: updater
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys:
        - pod-template-hash
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: updater
            app.kubernetes.io/instance: podfit
            app.kubernetes.io/name: podfit
      containers:
      - name: podfit
        image: localhost/podfit:0.1.0
        imagePullPolicy: IfNotPresent
        args:
        - updater
        - --address=:8943
        - --log-format=text
        - --v=4
        - --leader-elect
        - --leader-elect-resource-namespace=podfit
        - --in-place-skip-disruption-budget=true
        env:
        - name: NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: metrics
          containerPort: 8943
        startupProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 90
        livenessProbe:
          httpGet:
            path: /health-check
            port: metrics
          periodSeconds: 15
          timeoutSeconds: 10
          failureThreshold: 4
        readinessProbe:
          httpGet:
            path: /ready
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 25m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: 8Mi
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podfit
  labels:
    app.kubernetes.io/name: podfit
    app.kubernetes.io/instance: podfit
    app.kubernetes.io/version: 0.1.0
webhooks:
- name: vpa.k8s.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: podfit-webhook
      namespace: podfit
  rules:
  - operations:
    - CREATE
    apiGroups:
    - ''
    apiVersions:
    - v1
    resources:
    - pods
  - operations:
    - CREATE
    - UPDATE
    apiGroups:
    - autoscaling.k8s.io
    apiVersions:
    - '*'
    resources:
    - verticalpodautoscalers
  objectSelector:
    matchExpressions:
    - key: app.kubernetes.io/name
      operator: NotIn
      values:
      - podfit
