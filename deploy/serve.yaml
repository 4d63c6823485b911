apiVersion: apps/v1
kind: Deployment
metadata:
  name: endcap-serve
spec:
  # No `replicas`: each `apply` would undo the autoscaler's choice.
  selector:
    matchLabels: &serve {app.kubernetes.io/name: endcap, app.kubernetes.io/component: serve}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: *serve
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *serve}
      containers:
        - name: serve
          image: endcap
          args: [serve, --host, 0.0.0.0, --port, "8000", --workers, "2"]
          envFrom:
            - configMapRef: {name: endcap-settings}
            - secretRef: {name: endcap-storage}
            - secretRef: {name: endcap-keys}
          ports:
            - {name: http, containerPort: 8000}
          # It listens once the release is fetched and warm. No probe depends on Redis or on the bucket.
          startupProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # while the Service stops sending it requests
          resources:
            # A core for each worker. Memory and disk hold two releases during a swap.
            requests: {cpu: "2", memory: 2Gi, ephemeral-storage: 4Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: endcap-api  # a Service named `endcap` would set ENDCAP_PORT=tcp://… in the namespace's pods
spec:
  selector: {app.kubernetes.io/name: endcap, app.kubernetes.io/component: serve}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: endcap-serve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: endcap-serve}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: endcap-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: endcap, app.kubernetes.io/component: serve}
