rule check_engine:
    """Compare stanli with CmdStan, before any rank of a model and N comes from it."""
    input:
        study.check_inputs,
    output:
        study.work + "/datasets/{model}/N{N}/{datasets}/engine-{fingerprint}.json",
    log:
        study.folder + "/logs/check_engine/{model}/N{N}.{datasets}.{fingerprint}.log",
    priority: 3000
    resources:
        **study.resources("check_engine"),
    shell:
        "exec {study.job} {log} check_engine {wildcards.model} {wildcards.N}"
        " {wildcards.fingerprint}"


rule head_start:
    """While CmdStan compiles, a core that has nothing else to do begins to fit in stanli."""
    input:
        study.batch_datasets,
    output:
        touch(study.work + "/ranks/{model}/{algorithm}/N{N}/{fingerprint}/head-start-{sims}"),
    log:
        study.folder + "/logs/head_start/{model}/{algorithm}/N{N}/{sims}.{fingerprint}.log",
    priority: 0
    threads: study.fit_threads
    resources:
        **study.resources("fit"),
    shell:
        "exec {study.job} {log} head_start {wildcards.model} {wildcards.algorithm} {wildcards.N}"
        " {wildcards.sims}"


rule time_trusted:
    """Fit a few of an in-process cell's simulations in CmdStan too, to compare times fairly."""
    input:
        study.batch_inputs,
    output:
        study.work + "/ranks/{model}/{algorithm}/N{N}/{fingerprint}/timed-{sims}.json",
    log:
        study.folder + "/logs/time_trusted/{model}/{algorithm}/N{N}/{sims}.{fingerprint}.log",
    priority: study.fit_priority
    threads: study.fit_threads
    resources:
        **study.resources("fit"),
    shell:
        "exec {study.job} {log} time_trusted {wildcards.model} {wildcards.algorithm}"
        " {wildcards.N} {wildcards.fingerprint}"
