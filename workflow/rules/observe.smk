rule observed:
    """Fit the observed data, and stop there."""
    input:
        study.observed_target,


rule reference:
    input:
        study.reference_inputs,
    output:
        study.work + "/references/{model}/{fingerprint}.json",
    log:
        study.folder + "/logs/reference/{model}.{fingerprint}.log",
    priority: 1500
    threads: study.reference_threads
    resources:
        **study.resources("reference"),
    shell:
        "exec {study.job} {log} reference {wildcards.model} {wildcards.fingerprint}"


rule observe:
    input:
        study.observe_inputs,
        stamp=study.observe_stamp,
    output:
        directory(study.folder + "/observed/{model}/{algorithm}"),
    log:
        study.folder + "/logs/observe/{model}/{algorithm}.log",
    priority: 1000
    threads: study.observe_threads
    resources:
        **study.resources("observe"),
    shell:
        "exec {study.job} {log} observe {wildcards.model} {wildcards.algorithm} {input.stamp}"


rule compare:
    input:
        study.compare_inputs,
    output:
        study.observed_files,
    log:
        study.folder + "/logs/compare.log",
    priority: 1000
    resources:
        **study.resources("compare"),
    shell:
        "exec {study.job} {log} compare"
