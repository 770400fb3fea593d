# Watches only the namespace that it runs in, and holds no cluster-scoped object. List it last.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: aiperf-operator-(manager|results)}
  patch: |-
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=$(POD_NAMESPACE)}
- target: {kind: ClusterRole, name: aiperf-operator-(manager|results|commands)}
  options: {allowKindChange: true}
  patch: |-
    - {op: replace, path: /kind, value: Role}
- target: {kind: ClusterRoleBinding, name: aiperf-operator-(manager|results|commands)}
  options: {allowKindChange: true}
  patch: |-
    - {op: replace, path: /kind, value: RoleBinding}
    - {op: replace, path: /roleRef/kind, value: Role}
# By name too, since kustomize still matches the objects above by the kind that they had.
- target:
    kind: ClusterRole(Binding)?
    name: aiperf-operator-(.*review|view|edit|metrics-reader|scraper|results-client-ca)
  patch: |-
    {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
- target: {kind: Namespace|CustomResourceDefinition}
  patch: |-
    {$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}
