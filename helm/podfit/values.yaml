# No image is published. Build one, then load it into the cluster under this name or push it and
# name your own repository here: see docs/guides/install.md.
image:
  repository: localhost/podfit
  tag: ""  # the chart's appVersion
  digest: ""  # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

# split: one Deployment for each component. single: all three in one process, for small clusters.
profile: split

# Work in this namespace only, with Roles in place of ClusterRoles wherever the API allows.
watchNamespace: ""
# Leave these namespaces alone. Excludes watchNamespace.
ignoredNamespaces: []

# Split namespaces among this many recommenders and updaters, each with its own replicas and Lease.
shards: 1

# Decide, log and count, but change nothing, so that podfit can be tried beside another VPA install.
# The roles then grant no write to pods, VPAs or checkpoints, and the CRDs are left alone.
dryRun: false

# Keep a VPA for each workload that is labelled for it, or whose namespace is.
attachByLabel: false

# Let the updater change HPAs and KEDA's ScaledObjects, for VPAs with podfit/hpa-conflict: retarget.
retargetHpas: false

# What every VPA inherits, unless its Namespace, its workload or the VPA itself says otherwise.
settings: {}  # such as {podfit/learning-period: 7d, podfit/max-memory: 8Gi}

# These reach every component that reads them, since webhook and updater must agree on a pod's size.
featureGates: {}  # such as {CPUStartupBoost: false}; all are on by default
maxAllowedCpuBoost: ""  # such as "4"
capToNodeSize: false

logFormat: text  # or json
verbosity: 4

crds:
  # Upgrades update the CRDs; uninstalling keeps them. CRDs that something else installed are left as they are.
  install: true
  # Manage those too. Needs `--take-ownership`, and with Helm 4 `--force-conflicts`.
  takeOver: false

# The requests cover 1,000 VPAs with room to spare. There are no limits, because memory grows with the cluster.
recommender:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 160Mi}
  extraArgs: []  # any flag of `podfit recommender --help`

updater:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 25m, memory: 128Mi}
  # A resize that restarts no container needs no disruption budget.
  inPlaceSkipDisruptionBudget: true
  extraArgs: []

admission:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  extraArgs: []

# The updater reads live usage from the kubelets. Where it cannot, it uses the metrics API, which is slower
# and shows no throttling.
kubelets:
  # The right to read a kubelet shows the usage of every namespace, so auto is false with watchNamespace.
  read: auto  # or true, false
  # The CAs that sign the kubelets' certificates, as PEM. By default the cluster's CA.
  certificateAuthority: ""
  # Do not verify them. Whoever can pose as a node then gets the updater's token.
  insecureTls: false

# For profile=single, which also takes the three components' extraArgs.
single:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 192Mi}

webhook:
  port: 8000
  # With Fail, no pod but podfit's own can be created while the webhook is down.
  failurePolicy: Ignore
  timeoutSeconds: 5
  # Turn VPAs in mode Auto or Recreate into InPlaceOrRecreate as they are applied.
  migrateToInPlace: false
  # For a control plane that cannot reach pod addresses. The restricted Pod Security level forbids it.
  hostNetwork: false

certificate:
  # self: the webhook makes and renews its own. cert-manager: cert-manager does. secret: you do.
  source: self
  # For cert-manager, an issuer that fills in ca.crt. By default the chart makes a CA of its own.
  issuerRef: {}
  # For secret: a Secret with tls.crt and tls.key, and the CA that signed them, as PEM.
  secretName: ""
  caBundle: ""

rbac:
  # More rules for every component, such as get on a custom kind that owns another owner of pods.
  extraRules: []

priorityClass:
  create: true
  name: ""  # with create=false, an existing class, or empty for none
  value: 1000000

# For every podfit pod.
pod:
  labels: {}
  annotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  env: []
  volumes: []
  volumeMounts: []

podDisruptionBudget:
  enabled: true  # for each Deployment with more than one replica

networkPolicy:
  enabled: false
  metricsFrom: []  # peers that may scrape; empty for any
  webhookFrom: []  # the API server's addresses; empty for any
  egress: []  # rules; empty leaves egress open
  kubeletsTo: []  # with egress, the nodes' addresses, which the updater may reach on port 10250; empty for any

monitoring:
  # Request, target and usage of each container: six series for each container of each VPA.
  containerMetrics: false
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    runbookUrl: docs/troubleshoot.md  # where your people can read that page
  dashboard:
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"
