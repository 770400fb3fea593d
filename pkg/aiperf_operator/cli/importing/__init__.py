"""From a benchmark tool's command line, alone or in a script or a Job, to an AIPerf config."""
