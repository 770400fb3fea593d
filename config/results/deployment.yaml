apiVersion: apps/v1
kind: Deployment
metadata:
  name: aiperf-operator-results
  labels: &labels
    app.kubernetes.io/name: aiperf-operator  # NVIDIA's client finds the results pod by this
    app.kubernetes.io/part-of: aiperf-operator
spec:
  # One process owns the store. Benchmark pods retry while it restarts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: aiperf-operator-results
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: results
        image: controller:latest
        imagePullPolicy: IfNotPresent
        args:
        - results-server
        - --bind-address=:9443  # EKS's usual security groups let the apiserver reach this port
        - --plain-upload-address=:8080
        - --admin-port=8081
        - --health-probe-bind-address=:8082
        - --metrics-bind-address=:8443
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - {name: AIPERF_RESULTS_STORE, value: /data}
        ports:
        - {name: https, containerPort: 9443}
        - {name: http, containerPort: 8080}
        - {name: metrics, containerPort: 8443}
        - {name: probes, containerPort: 8082}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          initialDelaySeconds: 15
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 192Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: data, mountPath: /data}
      volumes:
      - {name: tmp, emptyDir: {}}
      - name: data
        persistentVolumeClaim: {claimName: aiperf-operator-store}
