# HTTP ingest, the API and the page. Each replica builds its own view of the topics, in /tmp.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runvitals-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
  template:
    metadata:
      labels: {app.kubernetes.io/component: serve}
    spec:
      containers:
        - name: runvitals
          args: [serve, --host, 0.0.0.0, --quiet]
          ports:
            - {name: http, containerPort: 8787}
          resources:
            requests: {cpu: 250m, memory: 512Mi, ephemeral-storage: 2Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: runvitals-serve
spec:
  selector: {app.kubernetes.io/component: serve}
  # Keeps an exporter's traces on one replica, which saves look-ups.
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8787, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runvitals-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: serve}
