# A JVM needs far more CPU to start than to run. Each new pod gets four times its CPU,
# and gives it back in place 10 seconds after it is Ready.
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: orders
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: orders}
  updatePolicy:
    updateMode: InPlaceOrRecreate
  startupBoost:
    cpu: {type: Factor, factor: 4, durationSeconds: 10}
  resourcePolicy:
    containerPolicies:
      - containerName: app
        # A JVM fixes its heap at start, so this example leaves its memory as written.
        controlledResources: [cpu]
        minAllowed: {cpu: 100m}
        maxAllowed: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
spec:
  replicas: 2
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels: {app: orders}
    spec:
      containers:
        - name: app
          image: docker.io/library/tomcat:10.1-jre21
          env:
            - {name: JAVA_TOOL_OPTIONS, value: "-XX:MaxRAMPercentage=70"}
          # The boost ends by readiness, so the probe should pass only once start-up is over.
          readinessProbe:
            tcpSocket: {port: 8080}
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {cpu: 250m, memory: 384Mi}
