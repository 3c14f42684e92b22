# Install: kubectl apply -k deploy
# Uninstall: kubectl delete -k deploy/podfit
# Deleting this folder instead would delete the CRDs, and with them every VPA and its history.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/verticalpodautoscalers.yaml
  - crds/verticalpodautoscalercheckpoints.yaml
  - podfit
