# The service fills both when it first starts: the Secret with the key of its own certificate authority, and
# the ConfigMap with the certificate that its clients trust.
apiVersion: v1
kind: Secret
metadata:
  name: aiperf-operator-results-tls
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: aiperf-operator-results-tls
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aiperf-operator-results-tls
rules:
- apiGroups: ['']
  resources: [secrets, configmaps]
  resourceNames: [aiperf-operator-results-tls]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aiperf-operator-results-tls
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aiperf-operator-results-tls}
subjects:
- {kind: ServiceAccount, name: aiperf-operator-results}
