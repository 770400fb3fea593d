# Benchmarks a server each night, and fails when it has got worse. Set the image, the URL and the model, then:
#   kubectl apply -n NAMESPACE -f nightly.yaml
#   kubectl create job -n NAMESPACE now --from=cronjob/nightly    # to try it without waiting
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: 0 2 * * *
  concurrencyPolicy: Forbid  # two runs at once would spoil each other's figures
  jobTemplate:
    spec:
      backoffLimit: 0  # a regression is an answer; a second try would only repeat the load
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          terminationGracePeriodSeconds: 160  # a stopped `run` cancels its benchmark, and waits for it
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: run
            image: registry.example.com/aiperf-operator:v1  # the image that you deployed
            command: [sh, -c, 'exec aiperf-operator run /benchmark/job.yaml --name "nightly-$(date +%Y%m%d-%H%M%S)"']
            resources:
              requests: {cpu: 10m, memory: 192Mi}
            securityContext:
              allowPrivilegeEscalation: false
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: benchmark, mountPath: /benchmark}
          volumes:
          - {name: benchmark, configMap: {name: nightly}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nightly
data:
  job.yaml: |
    apiVersion: aiperf.nvidia.com/v1alpha1
    kind: AIPerfJob
    metadata:
      name: nightly
      labels: {suite: nightly}
    spec:
      thresholds:
        baseline:
          labels: {suite: nightly}
          startIfMissing: true
          metrics:
          - {metricTag: time_to_first_token, stat: p50}
          - {metricTag: output_token_throughput}
      benchmark:
        model: smol
        endpoint:
          urls: [http://llama.aiperf-demo:8080]
          streaming: true
        tokenizer:
          name: /opt/tokenizers/smol
        dataset:
          prompts: {isl: 32, osl: 16}
        profiling:
          type: concurrency
          concurrency: 2
          requests: 48
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
- apiGroups: [aiperf.nvidia.com]
  resources: [aiperfjobs, aiperfsweeps]
  verbs: [get, list, watch, create, patch]  # patch cancels a run
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
- {kind: ServiceAccount, name: nightly}
