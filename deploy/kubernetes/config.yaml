# Every pod reads this file at its start. TARN_SOURCE and any AWS keys come from the Secret named tarn.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tarn
  labels:
    app.kubernetes.io/name: tarn
data:
  tarn.toml: |
    lake = "s3://bucket/lake"
    log-format = "json"
    cache-dir = "/var/cache/tarn"
    cache-size = "10GiB"
