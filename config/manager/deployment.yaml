apiVersion: apps/v1
kind: Deployment
metadata:
  name: aiperf-operator-manager
  labels: &labels
    app.kubernetes.io/name: aiperf-operator-manager
    app.kubernetes.io/part-of: aiperf-operator
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: aiperf-operator-manager
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: controller:latest
        imagePullPolicy: IfNotPresent
        args:
        - manager
        - --leader-elect
        - --health-probe-bind-address=:8081
        - --metrics-bind-address=:8443
        - --results-token-file=/var/run/secrets/aiperf-results/token
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: AIPERF_OPERATOR_RESULTS_URL
          value: https://aiperf-operator-results.$(POD_NAMESPACE).svc:9443
        ports:
        - {name: metrics, containerPort: 8443}
        - {name: probes, containerPort: 8081}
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
        - {name: results-token, mountPath: /var/run/secrets/aiperf-results, readOnly: true}
      volumes:
      - {name: tmp, emptyDir: {}}
      - name: results-token  # good for the results service alone, so the apiserver's never leaves the pod
        projected:
          sources:
          - serviceAccountToken: {audience: aiperf-results, path: token}
