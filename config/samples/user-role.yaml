# All that a user of the command line needs, in one namespace:
#   kubectl apply -n NAMESPACE -f user-role.yaml
#   kubectl create rolebinding NAME -n NAMESPACE --role=aiperf-user --user=NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aiperf-user
rules:
- apiGroups: [aiperf.nvidia.com]
  resources: [aiperfjobs, aiperfsweeps]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: ['']
  resources: [pods, pods/log, events, resourcequotas]
  verbs: [get, list]
# Optional: for the credentials that `run` takes from a config or from the shell. It lets no Secret be read.
- apiGroups: ['']
  resources: [secrets]
  verbs: [create]
# With the objects below, for stored results. The commands show the results service a token of one of these
# accounts that is good for nothing else, and never the user's own.
- apiGroups: ['']
  resources: [serviceaccounts/token]
  resourceNames: [aiperf-reader, aiperf-writer]
  verbs: [create]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aiperf-reader
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aiperf-reader
rules:
- apiGroups: [aiperf.nvidia.com]
  resources: [aiperfjobs, aiperfsweeps]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aiperf-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aiperf-reader}
subjects:
- {kind: ServiceAccount, name: aiperf-reader}
---
# The same for what a command writes to the results service.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: aiperf-writer
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: aiperf-writer
rules:
- apiGroups: [aiperf.nvidia.com]
  resources: [aiperfjobs, aiperfsweeps]
  verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: aiperf-writer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: aiperf-writer}
subjects:
- {kind: ServiceAccount, name: aiperf-writer}
