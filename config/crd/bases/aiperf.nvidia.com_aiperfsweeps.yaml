# Generated from pkg/aiperf_operator/api by `make manifests`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: aiperfsweeps.aiperf.nvidia.com
spec:
  group: aiperf.nvidia.com
  scope: Namespaced
  names:
    kind: AIPerfSweep
    listKind: AIPerfSweepList
    singular: aiperfsweep
    plural: aiperfsweeps
    shortNames:
    - aps
    categories:
    - all
    - aiperf
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Completed
      type: integer
      jsonPath: .status.completedRuns
    - name: Total
      type: integer
      jsonPath: .status.maxTotalRuns
    - name: Failed
      type: integer
      jsonPath: .status.failedRuns
    - name: Current
      type: string
      jsonPath: .status.currentCell.label
    - name: Best
      type: string
      jsonPath: .status.aggregate.best.label
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A series of benchmarks that vary some settings, each run as an AIPerfJob.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            description: The API group and version.
            type: string
          kind:
            description: The kind of resource.
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            type: object
            required:
            - benchmark
            properties:
              benchmark:
                type: object
                required:
                - endpoint
                properties:
                  models:
                    description: 'Models to request: a name, a list of names, or {strategy, items: [{name, weight}]}.'
                    x-kubernetes-preserve-unknown-fields: true
                  model:
                    description: Shorthand for models.
                    x-kubernetes-preserve-unknown-fields: true
                  endpoint:
                    description: The server under test.
                    type: object
                    required:
                    - urls
                    properties:
                      urls:
                        description: Servers to send load to. A URL without a scheme gets http://.
                        minItems: 1
                        type: array
                        items:
                          type: string
                      urlStrategy:
                        description: 'How requests spread over urls. Default: round_robin. One of: round_robin.'
                        type: string
                        anyOf:
                        - enum:
                          - round_robin
                        - pattern: \{\{|\{%|\$\{
                      type:
                        description: 'The API that the server speaks. It is `template` when only `template` is given. Default: chat. One of: audio_transcription, chat, chat_embeddings, cohere_rankings, completions, embeddings, hf_tei_rankings, huggingface_generate, image_edit, image_generation, image_retrieval, messages, nim_embeddings, nim_rankings, raw, responses, solido_rag, template, video_generation.'
                        type: string
                        anyOf:
                        - enum:
                          - audio_transcription
                          - chat
                          - chat_embeddings
                          - cohere_rankings
                          - completions
                          - embeddings
                          - hf_tei_rankings
                          - huggingface_generate
                          - image_edit
                          - image_generation
                          - image_retrieval
                          - messages
                          - nim_embeddings
                          - nim_rankings
                          - raw
                          - responses
                          - solido_rag
                          - template
                          - video_generation
                        - pattern: \{\{|\{%|\$\{
                      path:
                        description: Request path, in place of the type's usual one. Starts with '/'.
                        type: string
                      apiKey:
                        description: Bearer token. Write ${NAME} and fill NAME from a Secret in podTemplate.env; a literal is refused.
                        type: string
                      timeout:
                        description: 'Seconds that one request may take. Default: 21600.'
                        minimum: 0
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^[0-9]+(\.[0-9]+)?$|\{\{|\{%|\$\{
                      streaming:
                        description: 'Stream responses. Time to first token needs it. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      transport:
                        description: 'Transport; taken from the URL when unset. One of: http.'
                        type: string
                        anyOf:
                        - enum:
                          - http
                        - pattern: \{\{|\{%|\$\{
                      connectionReuse:
                        description: 'When a connection serves more than one request. Default: pooled. One of: pooled, never, sticky-user-sessions.'
                        type: string
                        anyOf:
                        - enum:
                          - pooled
                          - never
                          - sticky-user-sessions
                        - pattern: \{\{|\{%|\$\{
                      useLegacyMaxTokens:
                        description: 'Send max_tokens, not max_completion_tokens. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      useServerTokenCount:
                        description: 'Take token counts from the server''s usage. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      perChunkUsage:
                        description: 'Ask for usage in every chunk. Needs chat, streaming and useServerTokenCount. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      template:
                        description: A request body of your own, for type `template`.
                        type: object
                        required:
                        - body
                        properties:
                          body:
                            description: Jinja template of the request body, rendered by the engine for each request.
                            type: string
                          responseField:
                            description: 'JMESPath of the generated text in the response. Default: text.'
                            type: string
                        x-kubernetes-preserve-unknown-fields: true
                      headers:
                        description: Headers of every request. Sensitive ones follow apiKey's rule.
                        type: object
                        additionalProperties:
                          type: string
                      extra:
                        description: Fields added to every request body.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      downloadVideoContent:
                        description: 'Count a video''s download in its latency. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      requestContentType:
                        description: 'Encoding of the request body; follows from the type when unset. One of: application/json, multipart/form-data.'
                        type: string
                        anyOf:
                        - enum:
                          - application/json
                          - multipart/form-data
                        - pattern: \{\{|\{%|\$\{
                      sessionHeader:
                        description: Name of the header that carries the session's ID.
                        type: string
                      uuidAndStrip:
                        description: 'Send a repeated image by its ID only. Needs chat. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      waitForModelTimeout:
                        description: 'Seconds the engine waits for the model. Default: 0.'
                        minimum: 0
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^[0-9]+(\.[0-9]+)?$|\{\{|\{%|\$\{
                      waitForModelInterval:
                        description: 'Seconds between the engine''s probes. Default: 5.'
                        minimum: 0
                        exclusiveMinimum: true
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^[0-9]+(\.[0-9]+)?$|\{\{|\{%|\$\{
                      waitForModelMode:
                        description: 'What the engine''s probe asks for. Default: inference. One of: models, inference, both.'
                        type: string
                        anyOf:
                        - enum:
                          - models
                          - inference
                          - both
                        - pattern: \{\{|\{%|\$\{
                      resetKvCache:
                        description: 'Reset the server''s KV cache first: true, or {path, timeoutSeconds}.'
                        x-kubernetes-preserve-unknown-fields: true
                      serverProfiler:
                        description: 'Run the server''s profiler: true, or {startPath, stopPath}.'
                        x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - rule: '!has(self.type) || self.type != ''template'' || has(self.template)'
                      message: endpoint.template is required when endpoint.type='template'
                    - rule: '!has(self.template) || !has(self.type) || self.type == ''template'''
                      message: endpoint.template is only used when endpoint.type='template' (omit type to have it inferred)
                    - rule: '!has(self.requestContentType) || self.requestContentType != ''multipart/form-data'' || !has(self.type) || self.type in [''audio_transcription'', ''image_edit'', ''video_generation'']'
                      message: 'requestContentType=''multipart/form-data'' is only supported on endpoint types that accept form data: audio_transcription, image_edit, video_generation'
                    - rule: '!has(self.path) || self.path.startsWith(''/'')'
                      message: endpoint.path must start with '/' (e.g. '/v1/chat/completions', not 'v1/chat/completions')
                  datasets:
                    description: 'The prompts: one dataset, with a name.'
                    maxItems: 1
                    minItems: 1
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  dataset:
                    description: 'Shorthand for datasets: one dataset, named default unless it has a name.'
                    x-kubernetes-preserve-unknown-fields: true
                  phases:
                    description: 'The load: phases in order, at least one of kind profiling.'
                    minItems: 1
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  warmup:
                    description: Shorthand for a first phase named warmup. Needs profiling.
                    x-kubernetes-preserve-unknown-fields: true
                  profiling:
                    description: Shorthand for a phase named profiling, in place of phases.
                    x-kubernetes-preserve-unknown-fields: true
                  artifacts:
                    description: Which files a run leaves.
                    type: object
                    properties:
                      dir:
                        description: Folder of the results. The operator sets this; a value given here has no effect.
                        type: string
                      prefix:
                        description: Stem of the exported files' names.
                        type: string
                      summary:
                        description: 'Formats of the summary: [json], or false.'
                        x-kubernetes-preserve-unknown-fields: true
                      records:
                        description: 'Formats of the per-request records: [jsonl], or false.'
                        x-kubernetes-preserve-unknown-fields: true
                      raw:
                        description: 'Also export every request and response. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      trace:
                        description: 'Also export HTTP timings. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      sliceDuration:
                        description: Also report metrics for each slice of this duration.
                        x-kubernetes-preserve-unknown-fields: true
                      showTraceTiming:
                        description: 'Print HTTP timings in the log. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      userFiles:
                        description: Files to store with the results.
                        type: array
                        items:
                          type: object
                          required:
                          - path
                          - content
                          properties:
                            path:
                              description: Where to write it, relative to the results folder.
                              type: string
                            format:
                              description: 'Text for a string and json otherwise, if unset. One of: json, yaml, text.'
                              type: string
                              anyOf:
                              - enum:
                                - json
                                - yaml
                                - text
                              - pattern: \{\{|\{%|\$\{
                            content:
                              description: A string for text, else structured data. The engine renders its Jinja.
                              x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                      autoPlot:
                        description: Draw plots after the run. On when spec.plot is set.
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      plotRequired:
                        description: 'Fail the run if plotting fails. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      exportOutputsJson:
                        description: 'Also export the generated text. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                    x-kubernetes-preserve-unknown-fields: true
                  slos:
                    description: Limits by metric tag; requests within all count as goodput.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  tokenizer:
                    description: The tokenizer that sizes prompts and counts tokens.
                    type: object
                    properties:
                      name:
                        description: 'A Hugging Face name, a folder in the pod, or builtin. Default: the model.'
                        type: string
                      revision:
                        description: 'Branch, tag or commit. Default: main.'
                        type: string
                      trustRemoteCode:
                        description: 'Let the tokenizer''s repository run its own code. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                      applyChatTemplate:
                        description: 'Count the chat template''s tokens as input. Default: false.'
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: \{\{|\{%|\$\{
                    x-kubernetes-preserve-unknown-fields: true
                  runtime:
                    description: How many processes send the load.
                    type: object
                    properties:
                      workers:
                        description: Load-sending processes. Follows from the concurrency when unset.
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      workersMin:
                        description: Least number of workers when workers is unset.
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      workersPerPod:
                        description: Workers in one pod.
                        maximum: 100
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      recordProcessors:
                        description: Processes that compute metrics.
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      recordProcessorsPerPod:
                        description: Record processors in one pod.
                        maximum: 100
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      statsInterval:
                        description: Seconds between live statistics.
                        maximum: 1000
                        minimum: 0
                        x-kubernetes-preserve-unknown-fields: true
                        pattern: ^[0-9]+(\.[0-9]+)?$|\{\{|\{%|\$\{
                      ui:
                        description: 'Console display. The operator sets this; a value given here has no effect. One of: dashboard, simple, none.'
                        type: string
                        anyOf:
                        - enum:
                          - dashboard
                          - simple
                          - none
                        - pattern: \{\{|\{%|\$\{
                      serviceRunType:
                        description: 'How the engine starts its processes. The operator sets this; a value given here has no effect. One of: kubernetes, multiprocessing.'
                        type: string
                        anyOf:
                        - enum:
                          - kubernetes
                          - multiprocessing
                        - pattern: \{\{|\{%|\$\{
                      communication:
                        description: How the engine's processes talk. The operator sets this; a value given here has no effect.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      apiPort:
                        description: Port of the engine's API. The operator sets this; a value given here has no effect.
                        maximum: 65535
                        minimum: 1
                        x-kubernetes-int-or-string: true
                        pattern: ^[0-9]{1,18}$|\{\{|\{%|\$\{
                      apiHost:
                        description: Address of the engine's API; needs apiPort. The operator sets this; a value given here has no effect.
                        type: string
                      datasetApiBaseUrl:
                        description: Where workers fetch the dataset. The operator sets this; a value given here has no effect.
                        type: string
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - rule: '!has(self.apiHost) || has(self.apiPort)'
                      message: runtime.apiHost requires runtime.apiPort to be set
                    - rule: '!has(self.workersMin) || !has(self.workers) || int(self.workersMin) <= int(self.workers) || (type(self.workersMin) == string && self.workersMin.contains(''{'')) || (type(self.workers) == string && self.workers.contains(''{''))'
                      message: runtime.workersMin must be <= runtime.workers
                  logging:
                    description: The engine's log.
                    type: object
                    properties:
                      level:
                        description: 'Least severe message that the engine logs. Default: INFO. One of: TRACE, DEBUG, INFO, NOTICE, WARNING, SUCCESS, ERROR, CRITICAL.'
                        type: string
                        anyOf:
                        - enum:
                          - TRACE
                          - DEBUG
                          - INFO
                          - NOTICE
                          - WARNING
                          - SUCCESS
                          - ERROR
                          - CRITICAL
                        - pattern: \{\{|\{%|\$\{
                    x-kubernetes-preserve-unknown-fields: true
                  gpuTelemetry:
                    description: 'DCGM exporters to read the server''s GPUs from: a URL, or {enabled, urls}.'
                    x-kubernetes-preserve-unknown-fields: true
                  serverMetrics:
                    description: 'The server''s Prometheus metrics: a URL, or {enabled, urls}. On by default.'
                    x-kubernetes-preserve-unknown-fields: true
                  networkLatency:
                    description: 'Measure the network''s round trip: {enabled, pingInterval, meanMs}.'
                    x-kubernetes-preserve-unknown-fields: true
                  otel:
                    description: 'Export to OpenTelemetry: {metricsUrl, ...}.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  mlflow:
                    description: 'Export to MLflow: {trackingUri, experiment, ...}.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  wandb:
                    description: 'Export to Weights & Biases: {project, entity, ...}.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  metrics:
                    description: The engine's metric settings.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  accuracy:
                    description: 'Grade the answers: {benchmark, tasks, ...}.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  scenario:
                    description: One of the engine's fixed scenarios.
                    type: string
                  unsafeOverride:
                    description: 'Allow settings that the scenario forbids. Default: false.'
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: \{\{|\{%|\$\{
                x-kubernetes-preserve-unknown-fields: true
                description: What to measure, in AIPerf's config format. Unlisted keys reach the engine too.
                x-kubernetes-validations: []
              image:
                description: Image that holds AIPerf. The operator's default when unset.
                minLength: 1
                type: string
              imagePullPolicy:
                description: When to pull the image.
                enum:
                - Always
                - Never
                - IfNotPresent
                type: string
              resourceMode:
                description: 'Give pods resource requests, requests and limits, or neither. Default: burstable.'
                enum:
                - burstable
                - guaranteed
                - none
                type: string
              resources:
                description: CPU and memory of a pod, in place of the operator's estimate.
                type: object
                properties:
                  requests:
                    description: Requests, as in a container.
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                  limits:
                    description: Limits, as in a container.
                    type: object
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
              connectionsPerWorker:
                description: 'Concurrency that one worker carries. Default: 100.'
                minimum: 1
                type: integer
              timeoutSeconds:
                description: 'Seconds that a run may take; 0 is no limit. Default: 0.'
                minimum: 0
                type: number
              endpointReadyTimeoutSeconds:
                description: 'Seconds that the pod waits for the endpoint to answer. Default: 600.'
                type: number
                minimum: 0
                exclusiveMinimum: true
              stallTimeoutSeconds:
                description: Seconds without progress that fail a run; 0 is off.
                minimum: 0
                type: number
              skipEndpointCheck:
                description: 'Start without waiting for the endpoint. Default: false.'
                type: boolean
              thresholds:
                description: What a run must meet to pass.
                type: object
                properties:
                  maxErrorRate:
                    description: 'Largest share of requests that may fail. Default: 0.05.'
                    maximum: 1
                    minimum: 0
                    type: number
                  sla:
                    description: Limits that the results must all meet.
                    type: array
                    items:
                      type: object
                      required:
                      - metricTag
                      - op
                      - threshold
                      properties:
                        metricTag:
                          description: The metric, such as time_to_first_token.
                          minLength: 1
                          type: string
                        stat:
                          description: 'Which statistic to compare; avg for a metric of the whole run, such as a throughput. Default: p95.'
                          enum:
                          - avg
                          - min
                          - max
                          - p1
                          - p5
                          - p10
                          - p25
                          - p50
                          - p75
                          - p90
                          - p95
                          - p99
                          type: string
                        op:
                          description: How the statistic must compare with threshold.
                          enum:
                          - lt
                          - le
                          - gt
                          - ge
                          type: string
                        threshold:
                          description: The limit, in the metric's own unit.
                          type: number
                  window:
                    description: 'What limits, gates and sweeps go by: the steady window, or the whole run. Default: steady.'
                    enum:
                    - steady
                    - whole
                    type: string
                  baseline:
                    description: Fail if the results are worse than an earlier run's.
                    type: object
                    required:
                    - metrics
                    properties:
                      metrics:
                        description: What must not get worse.
                        maxItems: 32
                        minItems: 1
                        type: array
                        items:
                          type: object
                          required:
                          - metricTag
                          properties:
                            metricTag:
                              description: The metric, such as time_to_first_token.
                              minLength: 1
                              type: string
                            stat:
                              description: 'Which of its statistics. Default: avg.'
                              enum:
                              - avg
                              - p50
                              - p90
                              - p95
                              - p99
                              type: string
                            minChange:
                              description: 'The smallest worsening that matters, as a fraction. Default: 0.05, or 0.015 in a series that has learnt its noise.'
                              type: number
                              minimum: 0
                              exclusiveMinimum: true
                            better:
                              description: Which way is better. Known for the engine's metrics.
                              enum:
                              - higher
                              - lower
                              type: string
                      run:
                        description: Compare with the latest passing run of this name, or the run with this id.
                        minLength: 1
                        type: string
                      labels:
                        description: Compare with the latest passing run that has these labels.
                        type: object
                        additionalProperties:
                          type: string
                      file:
                        description: Compare with a file from `aiperf-operator baseline`, which `run` copies to data.
                        type: string
                      data:
                        description: The contents of such a file.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      runToRunNoise:
                        description: How much identical runs differ, as a fraction. One run cannot show it; a series learns it.
                        maximum: 1
                        minimum: 0
                        type: number
                      startIfMissing:
                        description: 'With no such run, pass, and so become the baseline. Default: false.'
                        type: boolean
              server:
                description: Where the server's pods are, or a workload to copy and tune.
                type: object
                properties:
                  selector:
                    description: Labels of the server's pods in this namespace, when the URL is a gateway's.
                    type: object
                    additionalProperties:
                      type: string
                  service:
                    description: The server's own Service, as NAME or NAME.NAMESPACE, when the URL is a gateway's.
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$
                    type: string
                  port:
                    description: The port on which the pods serve, if it cannot be told.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  waitForRollout:
                    description: 'Start only once the server''s rollout is over. Default: false.'
                    type: boolean
                  rolloutTimeoutSeconds:
                    description: 'Seconds to wait for the rollout. Default: 1800.'
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  copyOf:
                    description: Measure copies of this workload, and send the live one no load.
                    type: object
                    required:
                    - kind
                    - name
                    properties:
                      kind:
                        description: The workload's kind.
                        enum:
                        - Deployment
                        - StatefulSet
                        type: string
                      name:
                        description: Its name, in the sweep's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      container:
                        description: The container that serves, if that cannot be told.
                        minLength: 1
                        type: string
                  tune:
                    description: Settings to find the best values of.
                    maxItems: 8
                    minItems: 1
                    type: array
                    items:
                      type: object
                      required:
                      - values
                      properties:
                        arg:
                          description: A flag of the server. The value true adds it bare, and false removes it.
                          maxLength: 128
                          pattern: ^--?[A-Za-z][A-Za-z0-9_.-]*$
                          type: string
                        env:
                          description: A variable of the server's container.
                          maxLength: 128
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        image:
                          description: The server's image, in which $value stands for each value.
                          type: string
                        patch:
                          description: A strategic merge patch of the workload, under spec.template.spec. In it, $value stands for each value.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        values:
                          description: The values to try.
                          maxItems: 32
                          minItems: 1
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: What results call this setting. By default the flag or the variable.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                          type: string
                  variants:
                    description: Named alternatives to compare, in place of tune.
                    maxItems: 32
                    minItems: 1
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: What results call it.
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_.-]*$
                          type: string
                        copyOf:
                          description: Another workload to start from, such as another engine's.
                          type: object
                          required:
                          - kind
                          - name
                          properties:
                            kind:
                              description: The workload's kind.
                              enum:
                              - Deployment
                              - StatefulSet
                              type: string
                            name:
                              description: Its name, in the sweep's namespace.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            container:
                              description: The container that serves, if that cannot be told.
                              minLength: 1
                              type: string
                        args:
                          description: Flags, and the value of each.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        env:
                          description: Variables, and the value of each.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        image:
                          description: The server's image.
                          minLength: 1
                          type: string
                        patch:
                          description: A strategic merge patch of the workload, under spec.template.spec.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        port:
                          description: The port on which it serves, if that cannot be told.
                          maximum: 65535
                          minimum: 1
                          type: integer
                        cost:
                          description: Its price, if that is not spec.cost, as on another kind of GPU.
                          type: object
                          properties:
                            perReplicaHour:
                              description: The price of one replica for an hour.
                              type: number
                              minimum: 0
                              exclusiveMinimum: true
                            perGpuHour:
                              description: The price of one GPU for an hour.
                              type: number
                              minimum: 0
                              exclusiveMinimum: true
                            currency:
                              description: 'Of the price. Nothing is converted. Default: USD.'
                              pattern: ^[A-Z]{3}$
                              type: string
                            replicas:
                              description: The server's replicas, in place of those that are looked up.
                              minimum: 1
                              type: integer
                            gpusPerReplica:
                              description: GPUs of each, in place of those that are looked up.
                              type: number
                              minimum: 0
                              exclusiveMinimum: true
                            outputTokenWeight:
                              description: 'How many input tokens one output token counts as, when the bill is split. Default: 4.'
                              type: number
                              minimum: 0
                              exclusiveMinimum: true
                            demand:
                              description: The load for which a capacity search works out replicas and cost.
                              type: object
                              properties:
                                users:
                                  description: Concurrent users to serve.
                                  minimum: 1
                                  type: integer
                                requestsPerSecond:
                                  description: Requests a second to serve.
                                  type: number
                                  minimum: 0
                                  exclusiveMinimum: true
                              x-kubernetes-validations:
                              - rule: has(self.users) != has(self.requestsPerSecond)
                                message: cost.demand needs exactly one of users and requestsPerSecond
                          x-kubernetes-validations:
                          - rule: has(self.perReplicaHour) != has(self.perGpuHour)
                            message: cost needs exactly one of perReplicaHour and perGpuHour
                  budget:
                    description: What the copies may use.
                    type: object
                    properties:
                      gpuHours:
                        description: 'For all copies, loading included. One with no GPU counts as one. Default: 24.'
                        maximum: 10000
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                  readyTimeoutSeconds:
                    description: 'Seconds that a copy may take to get ready, once it has a node. Default: 1800.'
                    maximum: 86400
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  queueTimeoutSeconds:
                    description: 'Seconds that a copy may wait for a quota or for Kueue. Default: 21600.'
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                x-kubernetes-validations:
                - rule: '!has(self.selector) || !has(self.service)'
                  message: server.selector and server.service both name the server's pods; keep one
                - rule: has(self.copyOf) || !(has(self.tune) || has(self.variants) || has(self.budget) || has(self.readyTimeoutSeconds) || has(self.queueTimeoutSeconds))
                  message: server.tune, variants, budget, readyTimeoutSeconds, queueTimeoutSeconds are about copies of a server; set server.copyOf
                - rule: '!has(self.tune) || !has(self.variants)'
                  message: server.tune and server.variants both say what to try; keep one
              cost:
                description: What the server costs an hour.
                type: object
                properties:
                  perReplicaHour:
                    description: The price of one replica for an hour.
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  perGpuHour:
                    description: The price of one GPU for an hour.
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  currency:
                    description: 'Of the price. Nothing is converted. Default: USD.'
                    pattern: ^[A-Z]{3}$
                    type: string
                  replicas:
                    description: The server's replicas, in place of those that are looked up.
                    minimum: 1
                    type: integer
                  gpusPerReplica:
                    description: GPUs of each, in place of those that are looked up.
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  outputTokenWeight:
                    description: 'How many input tokens one output token counts as, when the bill is split. Default: 4.'
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                  demand:
                    description: The load for which a capacity search works out replicas and cost.
                    type: object
                    properties:
                      users:
                        description: Concurrent users to serve.
                        minimum: 1
                        type: integer
                      requestsPerSecond:
                        description: Requests a second to serve.
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                    x-kubernetes-validations:
                    - rule: has(self.users) != has(self.requestsPerSecond)
                      message: cost.demand needs exactly one of users and requestsPerSecond
                x-kubernetes-validations:
                - rule: has(self.perReplicaHour) != has(self.perGpuHour)
                  message: cost needs exactly one of perReplicaHour and perGpuHour
              cancel:
                description: 'Set to true to stop, keeping what was measured. Default: false.'
                type: boolean
              resultsTtlDays:
                description: Days to keep stored results.
                maximum: 365
                minimum: 1
                type: integer
              keepFailedPods:
                description: 'Keep a failed run''s pods for inspection. Default: false.'
                type: boolean
              podTemplate:
                description: Additions to the pods.
                type: object
                properties:
                  env:
                    description: Environment variables, as in a container. They fill ${VAR}.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  volumes:
                    description: Volumes, as in a pod.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  volumeMounts:
                    description: Mounts of those volumes, as in a container.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  nodeSelector:
                    description: Labels that a node must have.
                    type: object
                    additionalProperties:
                      type: string
                  tolerations:
                    description: Tolerations, as in a pod.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  affinity:
                    description: Affinity, as in a pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    description: Annotations of each pod.
                    type: object
                    additionalProperties:
                      type: string
                  labels:
                    description: Labels of each pod.
                    type: object
                    additionalProperties:
                      type: string
                  imagePullSecrets:
                    description: Secrets for pulling the image, as [{name}].
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    description: Service account of each pod.
                    type: string
                  containerSecurityContext:
                    description: Container security context. Root, privileged and privilege escalation are refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  podSecurityContext:
                    description: Pod security context. Root is refused.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  shareProcessNamespace:
                    description: 'Share one process namespace in each pod. Default: false.'
                    type: boolean
                  priorityClassName:
                    description: Priority class of each pod.
                    type: string
                  runtimeClassName:
                    description: Runtime class of each pod.
                    type: string
                  schedulerName:
                    description: Scheduler of each pod.
                    type: string
                  topologySpreadConstraints:
                    description: Spread constraints, as in a pod.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  hostAliases:
                    description: Entries for /etc/hosts, as in a pod.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  dnsPolicy:
                    description: DNS policy, as in a pod.
                    enum:
                    - ClusterFirst
                    - ClusterFirstWithHostNet
                    - Default
                    - None
                    type: string
                  dnsConfig:
                    description: DNS settings, as in a pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    description: Seconds that a pod gets to stop.
                    minimum: 0
                    type: integer
                  initContainers:
                    description: Containers that run before the benchmark.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  extraPodSpec:
                    description: 'Other pod fields, merged last. Refused: securityContext, containers, hostNetwork, hostPID, hostIPC, hostUsers.'
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              scheduling:
                description: Queueing with Kueue.
                type: object
                properties:
                  queueName:
                    description: Kueue LocalQueue to wait in.
                    type: string
                  priorityClass:
                    description: Kueue WorkloadPriorityClass.
                    type: string
              failurePolicy:
                description: What follows a failure.
                type: object
                properties:
                  onChildFailure:
                    description: 'What a sweep does when one of its jobs fails. Default: continue.'
                    enum:
                    - continue
                    - abort
                    type: string
                  maxFailures:
                    description: 'Failed jobs at which a sweep stops; 0 is no limit. Default: 0.'
                    minimum: 0
                    type: integer
                  retries:
                    description: 'Times that a failed run may start again. Default: 0.'
                    maximum: 10
                    minimum: 0
                    type: integer
              schemaVersion:
                description: 'Version of AIPerf''s config format. Default: 2.0.'
                type: string
                enum:
                - '2.0'
              sweep:
                description: The variations to run. Required in an AIPerfSweep, and only there.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              multiRun:
                description: Repeated trials, in an AIPerfSweep.
                type: object
                properties:
                  numRuns:
                    description: 'Trials of each variation; with convergence, the most. Default: 1.'
                    maximum: 10
                    minimum: 1
                    type: integer
                  cooldownSeconds:
                    description: 'Pause between trials. Default: 0.'
                    maximum: 86400
                    minimum: 0
                    type: number
                  confidenceLevel:
                    description: 'Level of the confidence intervals. Default: 0.95.'
                    type: number
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1
                    exclusiveMaximum: true
                  setConsistentSeed:
                    description: 'Use seed 42 in a sweep that has no randomSeed. Default: true.'
                    type: boolean
                  varySeedPerTrial:
                    description: 'Give each trial a seed of its own. Default: false.'
                    type: boolean
                  disableWarmupAfterFirst:
                    description: 'Skip warmup phases after the first trial. Default: true.'
                    type: boolean
                  convergence:
                    description: Stop a variation's trials once a metric has settled.
                    type: object
                    required:
                    - metric
                    properties:
                      metric:
                        description: The metric that must settle, such as time_to_first_token.
                        type: string
                      stat:
                        description: 'Which of the metric''s statistics must settle. Default: avg.'
                        enum:
                        - avg
                        - p50
                        - p90
                        - p95
                        - p99
                        - min
                        - max
                        type: string
                      mode:
                        description: 'The test: confidence interval width, coefficient of variation, or KS. Default: ci_width.'
                        enum:
                        - ci_width
                        - cv
                        - distribution
                        type: string
                      threshold:
                        description: 'The test''s limit: 0.10 for ci_width, else 0.05.'
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                        maximum: 1
                        exclusiveMaximum: true
                      minRuns:
                        description: 'Trials to run before testing. Default: 2.'
                        minimum: 2
                        type: integer
                x-kubernetes-validations:
                - rule: '!has(self.convergence) || !has(self.convergence.minRuns) || !has(self.numRuns) || self.convergence.minRuns <= self.numRuns'
                  message: multiRun.convergence.minRuns must be <= multiRun.numRuns; either lower minRuns or raise numRuns
              plot:
                description: Plots for the engine to draw after the run.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              variables:
                description: Values for {{ name }} in benchmark.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              randomSeed:
                description: Seed of prompts and arrival times.
                minimum: 0
                type: integer
              noSweepTable:
                description: 'A console setting of AIPerf''s; it has no effect here. Default: false.'
                type: boolean
              ttlSecondsAfterFinished:
                description: Seconds after which a finished sweep and its jobs are deleted. Never, when unset.
                minimum: 0
                type: integer
              childMetadata:
                description: Put on each child job.
                type: object
                properties:
                  labels:
                    description: Labels; the operator's own win.
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    description: Annotations; the operator's own win.
                    type: object
                    additionalProperties:
                      type: string
              parallelism:
                description: 'Jobs to run at once. Jobs that share a server still take turns. Default: 1.'
                maximum: 64
                minimum: 1
                type: integer
            x-kubernetes-validations:
            - rule: has(self.sweep)
              message: 'AIPerfSweep.spec.sweep is required. Use kind: AIPerfJob for single benchmarks.'
            - rule: has(oldSelf.benchmark) == has(self.benchmark) && (!has(self.benchmark) || oldSelf.benchmark == self.benchmark)
              message: spec.benchmark is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.image) == has(self.image) && (!has(self.image) || oldSelf.image == self.image)
              message: spec.image is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.imagePullPolicy) == has(self.imagePullPolicy) && (!has(self.imagePullPolicy) || oldSelf.imagePullPolicy == self.imagePullPolicy)
              message: spec.imagePullPolicy is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.resourceMode) == has(self.resourceMode) && (!has(self.resourceMode) || oldSelf.resourceMode == self.resourceMode)
              message: spec.resourceMode is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.resources) == has(self.resources) && (!has(self.resources) || oldSelf.resources == self.resources)
              message: spec.resources is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.connectionsPerWorker) == has(self.connectionsPerWorker) && (!has(self.connectionsPerWorker) || oldSelf.connectionsPerWorker == self.connectionsPerWorker)
              message: spec.connectionsPerWorker is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.timeoutSeconds) == has(self.timeoutSeconds) && (!has(self.timeoutSeconds) || oldSelf.timeoutSeconds == self.timeoutSeconds)
              message: spec.timeoutSeconds is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.endpointReadyTimeoutSeconds) == has(self.endpointReadyTimeoutSeconds) && (!has(self.endpointReadyTimeoutSeconds) || oldSelf.endpointReadyTimeoutSeconds == self.endpointReadyTimeoutSeconds)
              message: spec.endpointReadyTimeoutSeconds is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.stallTimeoutSeconds) == has(self.stallTimeoutSeconds) && (!has(self.stallTimeoutSeconds) || oldSelf.stallTimeoutSeconds == self.stallTimeoutSeconds)
              message: spec.stallTimeoutSeconds is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.skipEndpointCheck) == has(self.skipEndpointCheck) && (!has(self.skipEndpointCheck) || oldSelf.skipEndpointCheck == self.skipEndpointCheck)
              message: spec.skipEndpointCheck is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.thresholds) == has(self.thresholds) && (!has(self.thresholds) || oldSelf.thresholds == self.thresholds)
              message: spec.thresholds is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.server) == has(self.server) && (!has(self.server) || oldSelf.server == self.server)
              message: spec.server is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.cost) == has(self.cost) && (!has(self.cost) || oldSelf.cost == self.cost)
              message: spec.cost is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.resultsTtlDays) == has(self.resultsTtlDays) && (!has(self.resultsTtlDays) || oldSelf.resultsTtlDays == self.resultsTtlDays)
              message: spec.resultsTtlDays is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.keepFailedPods) == has(self.keepFailedPods) && (!has(self.keepFailedPods) || oldSelf.keepFailedPods == self.keepFailedPods)
              message: spec.keepFailedPods is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.podTemplate) == has(self.podTemplate) && (!has(self.podTemplate) || oldSelf.podTemplate == self.podTemplate)
              message: spec.podTemplate is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.scheduling) == has(self.scheduling) && (!has(self.scheduling) || oldSelf.scheduling == self.scheduling)
              message: spec.scheduling is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.failurePolicy) == has(self.failurePolicy) && (!has(self.failurePolicy) || oldSelf.failurePolicy == self.failurePolicy)
              message: spec.failurePolicy is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.schemaVersion) == has(self.schemaVersion) && (!has(self.schemaVersion) || oldSelf.schemaVersion == self.schemaVersion)
              message: spec.schemaVersion is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.sweep) == has(self.sweep) && (!has(self.sweep) || oldSelf.sweep == self.sweep)
              message: spec.sweep is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.multiRun) == has(self.multiRun) && (!has(self.multiRun) || oldSelf.multiRun == self.multiRun)
              message: spec.multiRun is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.plot) == has(self.plot) && (!has(self.plot) || oldSelf.plot == self.plot)
              message: spec.plot is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.variables) == has(self.variables) && (!has(self.variables) || oldSelf.variables == self.variables)
              message: spec.variables is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.randomSeed) == has(self.randomSeed) && (!has(self.randomSeed) || oldSelf.randomSeed == self.randomSeed)
              message: spec.randomSeed is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.noSweepTable) == has(self.noSweepTable) && (!has(self.noSweepTable) || oldSelf.noSweepTable == self.noSweepTable)
              message: spec.noSweepTable is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.childMetadata) == has(self.childMetadata) && (!has(self.childMetadata) || oldSelf.childMetadata == self.childMetadata)
              message: spec.childMetadata is immutable after creation; create a new AIPerfSweep to change it
            - rule: has(oldSelf.parallelism) == has(self.parallelism) && (!has(self.parallelism) || oldSelf.parallelism == self.parallelism)
              message: spec.parallelism is immutable after creation; create a new AIPerfSweep to change it
            description: What to run.
          status:
            type: object
            properties:
              phase:
                description: Where the sweep is in its life.
                enum:
                - Pending
                - Running
                - Aggregating
                - Succeeded
                - PartiallyFailed
                - Failed
                - Cancelled
                type: string
              reason:
                description: Why the sweep ended as it did, in one word.
                type: string
              error:
                description: Why the sweep, or the first of its runs, failed.
                type: string
              conditions:
                description: ConfigValid, Blocked, Cancelling, Complete and Failed.
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When status last changed.
                      type: string
                      format: date-time
                    observedGeneration:
                      description: The generation of the spec that it describes.
                      type: integer
              notes:
                description: What to know about the spec, such as the sampler that a search uses.
                type: array
                items:
                  type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              specHash:
                description: Hash of the spec's immutable fields.
                type: string
              runEpoch:
                description: Tells apart the sweeps that have had this name.
                type: integer
              startedAt:
                description: When the first run was started.
                type: string
              completedAt:
                description: When the sweep ended.
                type: string
              completionTime:
                description: The same as completedAt; the TTL counts from it.
                type: string
              totalVariations:
                description: Variations. While a search runs, the most that it may try.
                type: integer
              skippedVariations:
                description: Variations that earlyStop ruled out.
                type: integer
              maxTotalRuns:
                description: The most runs that the sweep may make.
                type: integer
              completedRuns:
                description: Runs that succeeded. In a search, also those that missed a threshold.
                type: integer
              failedRuns:
                description: Runs that count against failurePolicy.
                type: integer
              runStates:
                description: The sweep's jobs by phase.
                type: object
                properties:
                  pending:
                    description: 'Jobs that wait for a queue or a node. Default: 0.'
                    type: integer
                  running:
                    description: 'Jobs under way. Default: 0.'
                    type: integer
                  completed:
                    description: 'Jobs that ended Completed. Default: 0.'
                    type: integer
                  failed:
                    description: 'Jobs that ended Failed, or were deleted while they ran. Default: 0.'
                    type: integer
                  cancelled:
                    description: 'Jobs that ended Cancelled. Default: 0.'
                    type: integer
                x-kubernetes-preserve-unknown-fields: true
              currentCell:
                description: The run that was started last.
                type: object
                properties:
                  variationIndex:
                    description: The variation's index, from 0.
                    type: integer
                  label:
                    description: The variation's label.
                    type: string
                  trial:
                    description: The trial's index, from 0.
                    type: integer
                  converged:
                    description: Whether the variation's trials have converged.
                    type: boolean
                x-kubernetes-preserve-unknown-fields: true
              currentChildRef:
                description: Its job, while that runs.
                type: object
                properties:
                  name:
                    description: The AIPerfJob.
                    type: string
                  index:
                    description: Its variation's index.
                    type: integer
                  label:
                    description: Its variation's label.
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              lastChildEvent:
                description: The latest job's phase.
                type: object
                properties:
                  name:
                    description: The AIPerfJob.
                    type: string
                  phase:
                    description: Its phase.
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              runs:
                description: The latest finished runs.
                type: array
                items:
                  type: object
                  properties:
                    index:
                      description: The variation's index.
                      type: integer
                    trial:
                      description: The trial's index.
                      type: integer
                    label:
                      description: The variation's label.
                      type: string
                    values:
                      description: The variation's values, as JSON.
                      type: string
                    phase:
                      description: How the job ended.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    partial:
                      description: Whether the figures cover only part of the run.
                      type: boolean
                    attempts:
                      description: Times that the job started, if more than one.
                      type: integer
                    childName:
                      description: The AIPerfJob.
                      type: string
                    startedAt:
                      description: When the job started.
                      type: string
                    completedAt:
                      description: When the job ended.
                      type: string
                    metrics:
                      description: 'Headline figures, as {metric: {stat: value}}.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-preserve-unknown-fields: true
              runsTruncated:
                description: Set when there are more runs than are listed.
                type: object
                properties:
                  total:
                    description: Finished runs.
                    type: integer
                  included:
                    description: How many of them status.runs lists.
                    type: integer
                x-kubernetes-preserve-unknown-fields: true
              aggregate:
                description: The best point, the Pareto front, each search's answer, and the latest variations' means.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              aggregation:
                description: The state of the aggregate.
                type: object
                properties:
                  phase:
                    description: Whether the aggregate is final.
                    enum:
                    - Running
                    - Complete
                    type: string
                  completedAt:
                    description: When it became final.
                    type: string
                  error:
                    description: Why it is not in the results service yet.
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              aggregateRef:
                description: Where the whole aggregate is.
                type: object
                properties:
                  apiPath:
                    description: Path of the whole aggregate in the results service.
                    type: string
                x-kubernetes-preserve-unknown-fields: true
              resultsAvailable:
                description: Whether the results service holds the final aggregate.
                type: boolean
              gate:
                description: How the sweep compares with thresholds.baseline.
                type: object
                properties:
                  baseline:
                    description: The run compared with. Unset if this one started the series.
                    type: string
                  whatChanged:
                    description: What differs from the baseline's server, and the largest effect.
                    type: string
                  firstBadRun:
                    description: In a series, the run at which the regression began.
                    type: string
                  cannotTell:
                    description: What the gate would miss, while it does not know the noise.
                    type: string
                  changes:
                    description: The gated metrics, the worst first.
                    type: array
                    items:
                      type: object
                      properties:
                        variation:
                          description: In a sweep, the variation's label.
                          type: string
                        metricTag:
                          description: The metric.
                          type: string
                        stat:
                          description: Its statistic.
                          type: string
                        baseline:
                          description: The baseline's value, or the series' normal.
                          type: number
                        current:
                          description: This run's value.
                          type: number
                        change:
                          description: The change, as a fraction of the baseline's value.
                          type: number
                        low:
                          description: Lower end of its 90% interval.
                          type: number
                        high:
                          description: Upper end of its 90% interval.
                          type: number
                        noise:
                          description: How much the series' runs differ, as a fraction, once that is known.
                          type: number
                        verdict:
                          description: Regression, Inconclusive or Pass.
                          type: string
            x-kubernetes-preserve-unknown-fields: true
            description: What the operator has seen.
