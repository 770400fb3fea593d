apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- ../crd
- ../rbac/users
- ../base
namespace: aiperf-system
patches:
- target: {kind: CustomResourceDefinition|Namespace|PersistentVolumeClaim}
  path: keep.yaml
- target: {kind: Secret, name: aiperf-operator-results-tls}
  path: keep.yaml
