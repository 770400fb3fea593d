apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: aiperf-operator-results
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: aiperf-operator
      app.kubernetes.io/part-of: aiperf-operator
  policyTypes: [Ingress]
  ingress:
  # From anywhere: benchmark pods run in any namespace, and the apiserver's proxy has no pod to select.
  - ports: [{port: 9443, protocol: TCP}, {port: 8080, protocol: TCP}]
  - ports: [{port: 8443, protocol: TCP}]
    from:
    - podSelector: {}
    - namespaceSelector:
        matchLabels: {metrics: enabled}
    - namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: [monitoring, openshift-user-workload-monitoring]
