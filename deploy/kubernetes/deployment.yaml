# One pod leads and the other waits to take over. Both count as ready, so a rolling update can replace the leader.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tarn
  labels:
    app.kubernetes.io/name: tarn
spec:
  replicas: 2
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tarn
      app.kubernetes.io/component: sync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tarn
        app.kubernetes.io/component: sync
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tarn
              app.kubernetes.io/component: sync
      terminationGracePeriodSeconds: 120 # to finish a round; a kill loses no data
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set variables that start with TARN_
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tarn
          image: tarn
          args: [sync, --memory=512MiB, "--listen=:9187"]
          env:
            - {name: TARN_CONFIG, value: /etc/tarn/tarn.toml}
          envFrom:
            - secretRef: {name: tarn}
          ports:
            - {name: metrics, containerPort: 9187}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: # --memory is a soft limit, and a large row goes over it
            requests: {cpu: 500m, memory: 768Mi, ephemeral-storage: 16Gi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tarn, readOnly: true}
            - {name: cache, mountPath: /var/cache/tarn}
      volumes:
        - name: config
          configMap: {name: tarn}
        - name: cache
          emptyDir: {}
