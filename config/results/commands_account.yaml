# No pod runs as this account. An administrator's commands show the results service one of its tokens, good
# for that service alone, in place of the administrator's own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aiperf-operator-commands
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aiperf-operator-commands
rules:
- apiGroups: [aiperf.nvidia.com]
  resources: [aiperfjobs, aiperfsweeps]
  verbs: [get, list, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: aiperf-operator-commands
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aiperf-operator-commands}
subjects:
- {kind: ServiceAccount, name: aiperf-operator-commands}
