apiVersion: apps/v1
kind: Deployment
metadata:
  name: aiperf-operator-results
spec:
  template:
    spec:
      containers:
      - name: results
        env:
        - name: AIPERF_RESULTS_STORE
          value: null
          valueFrom:
            secretKeyRef: {name: aiperf-operator-store, key: AIPERF_RESULTS_STORE}
        - {name: AIPERF_RESULTS_INDEX, value: /tmp/index}  # outlives the container, though not the pod
        envFrom:
        - secretRef: {name: aiperf-operator-store}
        volumeMounts:
        - {mountPath: /data, $patch: delete}
      volumes:
      - {name: data, $patch: delete}
