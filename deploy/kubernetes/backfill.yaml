# Copies tables again. The Deployment's leader does the work if there is one, and this pod otherwise.
# Name your tables, and then remove `suspend` or run it by hand: kubectl create job again --from=cronjob/tarn-backfill
apiVersion: batch/v1
kind: CronJob
metadata:
  name: tarn-backfill
  labels:
    app.kubernetes.io/name: tarn
spec:
  suspend: true
  schedule: "0 3 * * 0"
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
            app.kubernetes.io/component: backfill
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
              args: [backfill, --memory=512MiB, public.orders]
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
