# A cache loses its contents on a restart. Mode InPlace resizes it while it runs and never evicts it:
# a size that the node has no room for waits.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: cache
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: cache}
  updatePolicy:
    updateMode: InPlace
  resourcePolicy:
    containerPolicies:
      - containerName: app
        minAllowed: {cpu: 50m, memory: 128Mi}
        maxAllowed: {cpu: "1", memory: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: app
          image: docker.io/library/memcached:1.6
          args: [--memory-limit=512]
          # With requests and no limits the pod stays Burstable at any size. A resize cannot change the QoS class.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
