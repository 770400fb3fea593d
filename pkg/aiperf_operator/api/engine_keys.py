"""The keys that AIPerf 0.13 takes under `benchmark`, in camelCase or snake_case alike.

They serve to respell keys and to catch misspelt ones. A key that is not listed still reaches the engine.
One is ours: the runner takes `timestampUnit` out of a dataset.
"""

import re

ROOT = "benchmark"
USER_MAP = "*"  # its keys are the user's: any is valid, and none changes case
SCALAR = ""

# shape -> "field" or "field:shape"; a list has the shape of its items.
_SHAPES = {
    ROOT: """models:models endpoint:endpoint datasets:dataset phases:phase artifacts:artifacts slos:*
        tokenizer:tokenizer gpuTelemetry:gpuTelemetry serverMetrics:serverMetrics
        networkLatency:networkLatency otel:otel mlflow:mlflow wandb:wandb runtime:runtime logging:logging
        metrics:* accuracy:accuracy scenario unsafeOverride""",
    "models": "strategy items:model",
    "model": "name weight lora modalities tokenizer:tokenizer",
    "endpoint": """urls urlStrategy type path apiKey timeout streaming transport connectionReuse
        useLegacyMaxTokens useServerTokenCount perChunkUsage template:template headers:* extra:*
        downloadVideoContent requestContentType sessionHeader uuidAndStrip waitForModelTimeout
        waitForModelInterval waitForModelMode resetKvCache:resetKvCache serverProfiler:serverProfiler""",
    "template": "body responseField",
    "resetKvCache": "timeoutSeconds maxRetrySeconds path",
    "serverProfiler": "timeoutSeconds startPath stopPath",
    "dataset": """name type systemPrompt systemPromptFile entries randomSeed sampling prompts:prompts
        osl:distribution prefixPrompts:prefixPrompts turns:distribution turnDelay:distribution turnDelayRatio
        images:images audio:audio video:video rankings:rankings path records:* format synthesis:synthesis
        traceSessionSampleRatio interTurnDelayCapSeconds maxIdleGapCapSeconds replaySpeedup openLoopReplay
        openLoopStrict omitKvHints forceMinTokens promptBatchSize imageBatchSize audioBatchSize
        videoBatchSize blockSize traceIdleGapCapSeconds ignoreTraceDelays useThinkTimeOnly maxContextLength
        cacheBust:cacheBust dataset hfSubset filters:* hfWekaDataset timestampUnit""",
    "prompts": """isl:distribution osl:distribution blockSize batchSize cacheBust:cacheBust corpus
        sequenceDistribution:sequence randomRangeRatio randomCorpusStyle""",
    "distribution": "type min max value mean stddev median peaks:peak points:point",
    "peak": "distribution:distribution weight value mean stddev median",
    "point": "value weight",
    "cacheBust": "target",
    "sequence": "isl:distribution islStddev osl:distribution oslStddev probability",
    "prefixPrompts": "poolSize length sharedSystemLength userContextLength",
    "images": "batchSize width:distribution height:distribution format source sourceSampling",
    "audio": "batchSize length:distribution format sampleRates depths channels",
    "video": "batchSize duration fps width height format codec synthType audio:videoAudio",
    "videoAudio": "sampleRate channels codec depth",
    "rankings": "passages:distribution passageTokens:distribution queryTokens:distribution",
    "synthesis": """speedupRatio prefixLenMultiplier prefixRootMultiplier promptLenMultiplier
        outputLenMultiplier maxIsl maxOsl allowDatasetWrap""",
    "phase": """name kind type excludeFromResults requests duration sessions concurrency concurrencyRamp:ramp
        prefillConcurrency prefillRamp:ramp gracePeriod cancellation:cancellation sla:* seamless timingMode
        failedRequestThreshold rate rateRamp:ramp rateSeries:rateSeries smoothness users autoOffset
        startOffset endOffset adaptiveScale:* adaptiveSustainDuration adaptiveAssessmentPeriod
        adaptiveMinCompletedRequests adaptiveControlVariable adaptiveControlMin adaptiveControlMax
        adaptiveScaleStrategyType adaptiveScaleStepPolicy adaptiveScaleBaseStep
        adaptiveScaleMaxStepMultiplier adaptiveScaleStepPercent trajectoryStartMinRatio
        trajectoryStartMaxRatio burstPhaseStarts systemIdleGapCapSeconds agenticCacheWarmupDuration
        agenticWarmupGracePeriod""",
    "ramp": "duration strategy",
    "cancellation": "rate delay",
    "rateSeries": "path points:ratePoint",
    "ratePoint": "timeS qps",
    "artifacts": """dir prefix summary records raw trace sliceDuration showTraceTiming userFiles:userFile
        autoPlot plotRequired exportOutputsJson""",
    "userFile": "path format content:*",
    "tokenizer": "name revision trustRemoteCode applyChatTemplate resolvedNames:*",
    "gpuTelemetry": "enabled urls metricsFile collector mode",
    "serverMetrics": "enabled urls formats discovery:discovery",
    "discovery": "mode labelSelector namespace timeoutSeconds",
    "networkLatency": "enabled pingInterval meanMs",
    "otel": "metricsUrl streamMetricsEnabled streamTimingEnabled customResourceAttributes:* genAiProvider",
    "mlflow": "trackingUri experiment runName tags:* parentRunId artifactGlobs",
    "wandb": "project entity runName tags",
    "runtime": """ui workers recordProcessors serviceRunType communication:* apiPort apiHost
        datasetApiBaseUrl workersPerPod recordProcessorsPerPod workersMin statsInterval""",
    "logging": "level",
    "accuracy": "benchmark tasks nShots enableCot grader systemPrompt verbose",
}

FIELDS: dict[str, dict[str, str]] = {
    shape: {name: inner for name, _, inner in (field.partition(":") for field in fields.split())}
    for shape, fields in _SHAPES.items()
}

# Shapes that may be written as a bare number, and the field which that number stands for.
BARE_NUMBER_FIELD = {"distribution": "mean", "ramp": "duration"}

# Shorthand, and what lies inside `sla` and `runtime.communication`.
_OTHER_KEYS = """model profiling warmup metricTag op stat threshold backendPort controlPort controllerHost
    creditReturnPushPullPort creditRouterPort datasetManagerProxy eventBusProxy frontendPort host ipcPath
    rawInferenceProxy recordsPort tcpHost"""
ENGINE_KEYS = frozenset(_OTHER_KEYS.split()).union(*FIELDS.values())

# What lies under these keys is the user's own data, or has a spelling of its own.
USER_MAPS = frozenset(
    {"headers", "extra", "slos", "records", "content", "tags", "filters", "sla", "adaptiveScale"}
    | {"customResourceAttributes", "resolvedNames"}
)

_BY_SNAKE_CASE = {re.sub("[A-Z]", r"_\g<0>", key).lower(): key for key in ENGINE_KEYS}


def canonical_key(key: str) -> str:
    """The camelCase spelling of one of the engine's keys. Any other key is returned as it is."""
    return _BY_SNAKE_CASE.get(key, key)
