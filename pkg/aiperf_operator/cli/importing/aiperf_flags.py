"""Each flag of `aiperf profile` that stands for one key, by how its value is read, with that key's path.

A path that starts with a slash is in the spec, and any other in its benchmark.
"""


def _table(text: str) -> dict[str, str]:
    rows = (row.rsplit(None, 1) for row in text.strip().splitlines())
    return {" ".join(flags.split()): path for flags, path in rows}


TEXTS = _table("""
    --custom-endpoint --endpoint                    endpoint.path
    --endpoint-type                                 endpoint.type
    --url-strategy                                  endpoint.urlStrategy
    --wait-for-model-mode                           endpoint.waitForModelMode
    --reset-kv-cache-path                           endpoint.resetKvCache.path
    --server-profiler-start-path                    endpoint.serverProfiler.startPath
    --server-profiler-stop-path                     endpoint.serverProfiler.stopPath
    --api-key                                       endpoint.apiKey
    --transport --transport-type                    endpoint.transport
    --connection-reuse-strategy                     endpoint.connectionReuse
    --request-content-type                          endpoint.requestContentType
    --session-header                                endpoint.sessionHeader
    --tokenizer                                     tokenizer.name
    --tokenizer-revision                            tokenizer.revision
    --input-file                                    dataset.path
    --custom-dataset-type                           dataset.format
    --public-dataset                                dataset.dataset
    --hf-subset                                     dataset.hfSubset
    --hf-weka-dataset                               dataset.hfWekaDataset
    --dataset-sampling-strategy                     dataset.sampling
    --system-prompt                                 dataset.systemPrompt
    --system-prompt-file                            dataset.systemPromptFile
    --prompt-corpus                                 dataset.prompts.corpus
    --cache-bust                                    dataset.prompts.cacheBust.target
    --random-range-ratio                            dataset.prompts.randomRangeRatio
    --random-corpus-style                           dataset.prompts.randomCorpusStyle
    --audio-format                                  dataset.audio.format
    --image-format                                  dataset.images.format
    --image-source                                  dataset.images.source
    --image-source-sampling                         dataset.images.sourceSampling
    --video-synth-type                              dataset.video.synthType
    --video-format                                  dataset.video.format
    --video-codec                                   dataset.video.codec
    --video-audio-codec                             dataset.video.audio.codec
    --request-rate-series                           profiling.rateSeries.path
    --scenario                                      scenario
    --profile-export-prefix --profile-export-file   artifacts.prefix
    --otel-url                                      otel.metricsUrl
    --gen-ai-provider                               otel.genAiProvider
    --mlflow-tracking-uri                           mlflow.trackingUri
    --mlflow-experiment                             mlflow.experiment
    --mlflow-run-name                               mlflow.runName
    --mlflow-parent-run-id                          mlflow.parentRunId
    --wandb-project                                 wandb.project
    --wandb-entity                                  wandb.entity
    --wandb-run-name                                wandb.runName
    --accuracy-benchmark                            accuracy.benchmark
    --accuracy-grader                               accuracy.grader
    --accuracy-system-prompt                        accuracy.systemPrompt
    --log-level                                     logging.level
    --convergence-metric                            /multiRun.convergence.metric
    --convergence-stat                              /multiRun.convergence.stat
    --convergence-mode                              /multiRun.convergence.mode
    --parameter-sweep-mode                          /sweep.iterationOrder
    --sweep-type                                    /sweep.type
    --search-planner                                /sweep.planner
    --optuna-sampler                                /sweep.optunaSampler
    --optuna-acquisition                            /sweep.optunaAcquisition
    --optuna-terminator                             /sweep.optunaTerminator
    --search-percentile-pooling                     /sweep.objectivePooling
    --bo-constraint-mode                            /sweep.constraintMode
""")

# Several values with commas between them make a sweep.
NUMBERS = _table("""
    --request-timeout-seconds                       endpoint.timeout
    --wait-for-model-timeout                        endpoint.waitForModelTimeout
    --wait-for-model-interval                       endpoint.waitForModelInterval
    --reset-kv-cache-timeout-seconds                endpoint.resetKvCache.timeoutSeconds
    --server-profiler-timeout-seconds               endpoint.serverProfiler.timeoutSeconds
    --num-dataset-entries --num-prompts             dataset.entries
    --max-context-length                            dataset.maxContextLength
    --trace-session-sample-ratio                    dataset.traceSessionSampleRatio
    --inter-turn-delay-cap-seconds                  dataset.interTurnDelayCapSeconds
    --max-idle-gap-cap-seconds                      dataset.maxIdleGapCapSeconds
    --trace-idle-gap-cap-seconds                    dataset.traceIdleGapCapSeconds
    --replay-speedup                                dataset.replaySpeedup
    --conversation-turn-mean --session-turns-mean                   dataset.turns.mean
    --conversation-turn-stddev --session-turns-stddev               dataset.turns.stddev
    --conversation-turn-delay-mean --session-turn-delay-mean        dataset.turnDelay.mean
    --conversation-turn-delay-stddev --session-turn-delay-stddev    dataset.turnDelay.stddev
    --conversation-turn-delay-ratio --session-delay-ratio           dataset.turnDelayRatio
    --prompt-batch-size --batch-size-text --batch-size -b           dataset.prompts.batchSize
    --num-prefix-prompts --prompt-prefix-pool-size --prefix-prompt-pool-size  dataset.prefixPrompts.poolSize
    --prefix-prompt-length --prompt-prefix-length   dataset.prefixPrompts.length
    --shared-system-prompt-length                   dataset.prefixPrompts.sharedSystemLength
    --user-context-prompt-length                    dataset.prefixPrompts.userContextLength
    --isl --prompt-input-tokens-mean --synthetic-input-tokens-mean              dataset.prompts.isl.mean
    --isl-stddev --prompt-input-tokens-stddev --synthetic-input-tokens-stddev   dataset.prompts.isl.stddev
    --osl --prompt-output-tokens-mean --output-tokens-mean                      dataset.prompts.osl.mean
    --osl-stddev --prompt-output-tokens-stddev --output-tokens-stddev           dataset.prompts.osl.stddev
    --isl-block-size --prompt-input-tokens-block-size                           dataset.prompts.blockSize
    --synthetic-input-tokens-block-size                                         dataset.prompts.blockSize
    --audio-batch-size --batch-size-audio           dataset.audio.batchSize
    --audio-length-mean                             dataset.audio.length.mean
    --audio-length-stddev                           dataset.audio.length.stddev
    --audio-num-channels                            dataset.audio.channels
    --image-batch-size --batch-size-image           dataset.images.batchSize
    --image-width-mean                              dataset.images.width.mean
    --image-width-stddev                            dataset.images.width.stddev
    --image-height-mean                             dataset.images.height.mean
    --image-height-stddev                           dataset.images.height.stddev
    --video-batch-size --batch-size-video           dataset.video.batchSize
    --video-duration                                dataset.video.duration
    --video-fps                                     dataset.video.fps
    --video-width                                   dataset.video.width
    --video-height                                  dataset.video.height
    --video-audio-num-channels                      dataset.video.audio.channels
    --video-audio-depth                             dataset.video.audio.depth
    --rankings-passages-mean                        dataset.rankings.passages.mean
    --rankings-passages-stddev                      dataset.rankings.passages.stddev
    --rankings-passages-prompt-token-mean           dataset.rankings.passageTokens.mean
    --rankings-passages-prompt-token-stddev         dataset.rankings.passageTokens.stddev
    --rankings-query-prompt-token-mean              dataset.rankings.queryTokens.mean
    --rankings-query-prompt-token-stddev            dataset.rankings.queryTokens.stddev
    --synthesis-speedup-ratio                       dataset.synthesis.speedupRatio
    --synthesis-prefix-len-multiplier               dataset.synthesis.prefixLenMultiplier
    --synthesis-prefix-root-multiplier              dataset.synthesis.prefixRootMultiplier
    --synthesis-prompt-len-multiplier               dataset.synthesis.promptLenMultiplier
    --synthesis-output-len-multiplier               dataset.synthesis.outputLenMultiplier
    --synthesis-max-isl                             dataset.synthesis.maxIsl
    --synthesis-max-osl                             dataset.synthesis.maxOsl
    --concurrency                                   profiling.concurrency
    --request-rate --user-centric-rate              profiling.rate
    --num-users                                     profiling.users
    --request-count --num-requests                  profiling.requests
    --conversation-num --num-conversations --num-sessions   profiling.sessions
    --benchmark-duration                            profiling.duration
    --benchmark-grace-period                        profiling.gracePeriod
    --prefill-concurrency                           profiling.prefillConcurrency
    --arrival-smoothness --vllm-burstiness          profiling.smoothness
    --concurrency-ramp-duration                     profiling.concurrencyRamp
    --prefill-concurrency-ramp-duration             profiling.prefillRamp
    --request-rate-ramp-duration                    profiling.rateRamp
    --request-cancellation-rate                     profiling.cancellation.rate
    --request-cancellation-delay                    profiling.cancellation.delay
    --fixed-schedule-start-offset                   profiling.startOffset
    --fixed-schedule-end-offset                     profiling.endOffset
    --failed-request-threshold                      profiling.failedRequestThreshold
    --trajectory-start-min-ratio                    profiling.trajectoryStartMinRatio
    --trajectory-start-max-ratio                    profiling.trajectoryStartMaxRatio
    --system-idle-gap-cap-seconds                   profiling.systemIdleGapCapSeconds
    --agentic-cache-warmup-duration                 profiling.agenticCacheWarmupDuration
    --agentic-warmup-grace-period                   profiling.agenticWarmupGracePeriod
    --warmup-request-count --num-warmup-requests    warmup.requests
    --warmup-duration                               warmup.duration
    --num-warmup-sessions                           warmup.sessions
    --warmup-concurrency                            warmup.concurrency
    --warmup-prefill-concurrency                    warmup.prefillConcurrency
    --warmup-request-rate                           warmup.rate
    --warmup-grace-period                           warmup.gracePeriod
    --warmup-concurrency-ramp-duration              warmup.concurrencyRamp
    --warmup-prefill-concurrency-ramp-duration      warmup.prefillRamp
    --warmup-request-rate-ramp-duration             warmup.rateRamp
    --slice-duration                                artifacts.sliceDuration
    --network-latency-mean                          networkLatency.meanMs
    --network-latency-ping-interval                 networkLatency.pingInterval
    --accuracy-n-shots                              accuracy.nShots
    --workers-max --max-workers                     runtime.workers
    --record-processors --record-processor-service-count    runtime.recordProcessors
    --stats-interval                                runtime.statsInterval
    --random-seed                                   /randomSeed
    --num-profile-runs                              /multiRun.numRuns
    --profile-run-cooldown-seconds                  /multiRun.cooldownSeconds
    --confidence-level                              /multiRun.confidenceLevel
    --convergence-threshold                         /multiRun.convergence.threshold
    --parameter-sweep-cooldown-seconds              /sweep.cooldownSeconds
    --search-max-iterations                         /sweep.maxIterations
    --search-initial-points                         /sweep.nInitialPoints
    --search-random-seed                            /sweep.randomSeed
""")

# Each can be turned off too, as --no-FLAG.
SWITCHES = _table("""
    --streaming                                     endpoint.streaming
    --reset-kv-cache                                endpoint.resetKvCache
    --server-profiler                               endpoint.serverProfiler
    --use-legacy-max-tokens                         endpoint.useLegacyMaxTokens
    --use-server-token-count                        endpoint.useServerTokenCount
    --per-chunk-usage                               endpoint.perChunkUsage
    --download-video-content                        endpoint.downloadVideoContent
    --uuid-and-strip                                endpoint.uuidAndStrip
    --tokenizer-trust-remote-code                   tokenizer.trustRemoteCode
    --apply-chat-template                           tokenizer.applyChatTemplate
    --ignore-trace-delays                           dataset.ignoreTraceDelays
    --use-think-time-only                           dataset.useThinkTimeOnly
    --allow-dataset-wrap                            dataset.synthesis.allowDatasetWrap
    --open-loop-replay                              dataset.openLoopReplay
    --open-loop-strict                              dataset.openLoopStrict
    --omit-kv-hints                                 dataset.omitKvHints
    --force-min-tokens                              dataset.forceMinTokens
    --fixed-schedule-auto-offset                    profiling.autoOffset
    --burst-phase-starts                            profiling.burstPhaseStarts
    --unsafe-override                               unsafeOverride
    --auto-plot                                     artifacts.autoPlot
    --plot-required                                 artifacts.plotRequired
    --export-outputs-json                           artifacts.exportOutputsJson
    --export-http-trace                             artifacts.trace
    --show-trace-timing                             artifacts.showTraceTiming
    --network-latency-automatic                     networkLatency.enabled
    --accuracy-enable-cot                           accuracy.enableCot
    --accuracy-verbose                              accuracy.verbose
    --profile-run-disable-warmup-after-first        /multiRun.disableWarmupAfterFirst
    --set-consistent-seed                           /multiRun.setConsistentSeed
    --vary-seed-per-trial                           /multiRun.varySeedPerTrial
    --parameter-sweep-same-seed                     /sweep.sameSeed
""")

LISTS = _table("""
    --url -u                                        endpoint.urls
    --server-metrics                                serverMetrics.urls
    --server-metrics-formats                        serverMetrics.formats
    --mlflow-artifact-glob                          mlflow.artifactGlobs
    --wandb-tag                                     wandb.tags
    --accuracy-tasks                                accuracy.tasks
""")

# Where these keys are in a dataset that is not synthetic.
WITHOUT_SYNTHETIC_PROMPTS = {
    "dataset.prompts.osl.mean": "dataset.osl.mean",
    "dataset.prompts.osl.stddev": "dataset.osl.stddev",
    "dataset.prompts.cacheBust.target": "dataset.cacheBust.target",
    "dataset.prompts.blockSize": "dataset.blockSize",
    "dataset.prompts.batchSize": "dataset.promptBatchSize",
    "dataset.images.batchSize": "dataset.imageBatchSize",
    "dataset.audio.batchSize": "dataset.audioBatchSize",
    "dataset.video.batchSize": "dataset.videoBatchSize",
}
