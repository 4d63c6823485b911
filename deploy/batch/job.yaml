apiVersion: batch/v1
kind: Job
metadata:
  name: endcap-batch
spec:
  completionMode: Indexed
  completions: 4  # as many as --shard says
  parallelism: 4
  backoffLimitPerIndex: 2
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: &batch {app.kubernetes.io/name: endcap, app.kubernetes.io/component: batch}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      # The pods share one node, since most clusters' default storage can't be mounted on several.
      # With a storage class that can, name it in the claim, ask for ReadWriteMany, and remove this.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: *batch}
      containers:
        - name: batch
          image: endcap-train
          # Kubernetes counts from 0, and --shard from 1.
          command:
            - tini
            - --
            - sh
            - -c
            - n=$((JOB_COMPLETION_INDEX + 1)); exec endcap batch --shard $n/4 --out /lists/part-$n.parquet
          envFrom:
            - configMapRef: {name: endcap-settings}
            - secretRef: {name: endcap-storage}
          env:
            - {name: OMP_NUM_THREADS, value: "1"}
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 4Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: lists, mountPath: /lists}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: lists, persistentVolumeClaim: {claimName: endcap-lists}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: endcap-lists
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
