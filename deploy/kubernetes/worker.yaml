# Workers keep their state in Kafka, so they need only /tmp. worker-scaling.yaml sets their number.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runvitals-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: runvitals
          args: [worker, --host, 0.0.0.0, --policy, /etc/runvitals/policy.toml]
          ports:
            - {name: http, containerPort: 8788}
          # A worker uses one core. The limit leaves room to take over the runs of another.
          resources:
            requests: {cpu: 500m, memory: 512Mi, ephemeral-storage: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: policy, mountPath: /etc/runvitals, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: runvitals-policy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runvitals-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
