apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The no-storage component removes whatever has this label.
labels:
- pairs: {app.kubernetes.io/component: results}
resources:
- metrics_service.yaml
- network_policy.yaml
- service_account.yaml
- role.yaml
- role_binding.yaml
- review_role_binding.yaml
- proxy_access.yaml
- commands_account.yaml
- tls.yaml
- volume_claim.yaml
- deployment.yaml
- service.yaml
