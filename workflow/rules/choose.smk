rule weigh:
    """Find the evidence of one model of a `between` block, for its observed data."""
    input:
        study.reference_inputs,
    output:
        study.work + "/evidences/{model}/{algorithm}/{fingerprint}.json",
    log:
        study.folder + "/logs/weigh/{model}/{algorithm}.{fingerprint}.log",
    priority: 1000
    threads: study.fit_threads
    resources:
        **study.resources("observe"),
    shell:
        "exec {study.job} {log} weigh {wildcards.model} {wildcards.algorithm}"
        " {wildcards.fingerprint}"
