# The way to the results service through the apiserver. The service itself checks each request's rights.
# Every ServiceAccount has it, as every pod can reach the service anyway, and the commands pass as one.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aiperf-operator-results-proxy
rules:
- apiGroups: ['']
  resources: [services/proxy]
  resourceNames: ['https:aiperf-operator-results:https']
  verbs: [get, create, update]
- apiGroups: ['']
  resources: [configmaps]
  resourceNames: [aiperf-operator-results-tls]
  verbs: [get]
# So that `doctor` can tell any user whether the manager is alive.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [aiperf-operator-leader]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aiperf-operator-results-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aiperf-operator-results-proxy}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:serviceaccounts'}
---
# Lets the service read the cluster's public client CA, to recognise users who log in with a certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aiperf-operator-results-client-ca
rules:
- apiGroups: ['']
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aiperf-operator-results-client-ca
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aiperf-operator-results-client-ca}
subjects:
- {kind: ServiceAccount, name: aiperf-operator-results}
