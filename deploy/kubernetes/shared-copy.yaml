# One copy, read by eight pods: see docs/scale.md. It is no part of the kustomization, since it starts when applied:
#   kubectl create -f deploy/kubernetes/shared-copy.yaml
# Set the image in both Jobs. Give each run a name of its own below, and delete the last run's objects first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tarn-shared-copy
  labels:
    app.kubernetes.io/name: tarn
data:
  TARN_SHARE: first-copy
---
# Holds the snapshot and commits. If the Deployment leads, that does so and this pod waits for it.
apiVersion: batch/v1
kind: Job
metadata:
  name: tarn-coordinator
  labels:
    app.kubernetes.io/name: tarn
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: FailJob # a retry mends neither the configuration nor what needs an operator
        onExitCodes: {operator: In, values: [2, 3]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tarn
        app.kubernetes.io/component: coordinator
    spec:
      restartPolicy: Never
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
          args: [sync, --once, --memory=512MiB] # or [backfill, --memory=512MiB, public.orders]
          env:
            - {name: TARN_CONFIG, value: /etc/tarn/tarn.toml}
          envFrom:
            - secretRef: {name: tarn}
            - configMapRef: {name: tarn-shared-copy}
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tarn-workers
  labels:
    app.kubernetes.io/name: tarn
spec:
  completionMode: Indexed
  completions: 8 # the same as --count
  parallelism: 8
  backoffLimitPerIndex: 5
  podFailurePolicy:
    rules:
      - action: FailIndex # the coordinator reads that share in the end
        onExitCodes: {operator: In, values: [2, 3]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tarn
        app.kubernetes.io/component: worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tarn
          image: tarn
          args: [worker, "--index=$(JOB_COMPLETION_INDEX)", --count=8, --copy-workers=4, --memory=512MiB]
          env:
            - {name: TARN_CONFIG, value: /etc/tarn/tarn.toml}
          envFrom:
            - secretRef: {name: tarn}
            - configMapRef: {name: tarn-shared-copy}
          resources:
            requests: {cpu: "4", memory: 768Mi, ephemeral-storage: 4Gi}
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
