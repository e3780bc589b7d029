# Brings the lake up to date and exits, in place of the Deployment or beside it. Remove `suspend` to use it.
# Without the Deployment, the slot holds all WAL between two runs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tarn-sync-once
  labels:
    app.kubernetes.io/name: tarn
spec:
  suspend: true
  schedule: "0 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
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
            app.kubernetes.io/component: sync-once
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
              args: [sync, --once, --json, --memory=512MiB]
              env:
                - {name: TARN_CONFIG, value: /etc/tarn/tarn.toml}
              envFrom:
                - secretRef: {name: tarn}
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
