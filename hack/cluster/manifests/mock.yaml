# The mock inference server, at http://mock.aiperf-demo:8000. `python -m hack.cluster mock` fills in the image.
apiVersion: v1
kind: Namespace
metadata:
  name: aiperf-demo
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mock, namespace: aiperf-demo}
spec:
  strategy: {type: Recreate}  # settings and counters live in one process
  selector: {matchLabels: {app.kubernetes.io/name: mock}}
  template:
    metadata: {labels: {app.kubernetes.io/name: mock}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: mock
          image: $image
          imagePullPolicy: Never
          args: [--port=8000, --step-ms=10, --sequence-ms=0.1, --prompt-token-ms=0.1, --max-num-seqs=256]
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 1}
          resources: {requests: {cpu: 100m, memory: 64Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: mock, namespace: aiperf-demo, labels: {aiperf.nvidia.com/readable: "true"}}
spec:
  selector: {app.kubernetes.io/name: mock}
  ports: [{name: http, port: 8000, targetPort: http}]
