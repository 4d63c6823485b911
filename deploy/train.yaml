# Goes on from the current release's data, with the live events.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: endcap-train
spec:
  schedule: "0 */6 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4  # the last try comes after the lock of a killed training has lapsed
      activeDeadlineSeconds: 18000
      podFailurePolicy:
        rules:
          # The release was held back, and would be again.
          - action: FailJob
            onExitCodes: {operator: In, values: [3]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: endcap, app.kubernetes.io/component: train}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: train
              image: endcap-train
              args: [train, --keep, "5"]
              envFrom:
                - configMapRef: {name: endcap-settings}
                - secretRef: {name: endcap-storage}
              env:
                - {name: OMP_NUM_THREADS, value: "4"}  # or torch starts one for each of the node's cores
              resources:
                requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 10Gi}
                limits: {memory: 16Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
          volumes:
            - {name: scratch, emptyDir: {}}
