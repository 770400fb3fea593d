# llama.cpp, at http://llama.aiperf-demo:8080. `python -m hack.cluster llama` fills in the image.
apiVersion: apps/v1
kind: Deployment
metadata: {name: llama, namespace: aiperf-demo}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: llama}}
  template:
    metadata: {labels: {app.kubernetes.io/name: llama}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: llama
          image: $image
          imagePullPolicy: Never
          # Four slots of 1,024 tokens, on one core. Without --cache-ram 0, it keeps up to 8 GiB of old prompts.
          args: [
            --model, /opt/models/smol.gguf, --alias, smol, --port, "8080", --metrics,
            --parallel, "4", --ctx-size, "4096", --threads, "1", --cache-ram, "0",
          ]
          ports: [{name: http, containerPort: 8080}]
          # It is only probed until it has loaded, so that it uses no CPU while idle.
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 1, failureThreshold: 120}
          resources: {requests: {cpu: 100m, memory: 320Mi}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: llama, namespace: aiperf-demo, labels: {aiperf.nvidia.com/readable: "true"}}
spec:
  selector: {app.kubernetes.io/name: llama}
  ports: [{name: http, port: 8080, targetPort: http}]
