# For Prometheus to find both pods. A pod that is not ready has the metrics that matter most, so it stays listed.
apiVersion: v1
kind: Service
metadata:
  name: tarn
  labels:
    app.kubernetes.io/name: tarn
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tarn
    app.kubernetes.io/component: sync
  ports:
    - name: metrics
      port: 9187
      targetPort: metrics
