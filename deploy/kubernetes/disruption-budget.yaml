apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tarn
  labels:
    app.kubernetes.io/name: tarn
spec:
  maxUnavailable: 1
  # While the source is down neither pod is ready, which must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tarn
      app.kubernetes.io/component: sync
