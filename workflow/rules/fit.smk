rule fits:
    """Make and rank every fit, and stop there."""
    input:
        study.all_rank_files,
        study.head_starts,


rule check_density:
    """Compare the log density in Python with CmdStan's, before any fit of a model and N."""
    input:
        study.check_inputs,
    output:
        touch(study.work + "/datasets/{model}/N{N}/{fingerprint}/density-checked"),
    log:
        study.folder + "/logs/check_density/{model}/N{N}.{fingerprint}.log",
    priority: 3000
    resources:
        **study.resources("check_density"),
    shell:
        "exec {study.job} {log} check_density {wildcards.model} {wildcards.N}"
        " {wildcards.fingerprint}"


rule fit:
    input:
        study.fit_inputs,
    output:
        study.work + "/ranks/{model}/{algorithm}/N{N}/{fingerprint}/{sims}.parquet",
    log:
        study.folder + "/logs/fit/{model}/{algorithm}/N{N}/{sims}.{fingerprint}.log",
    priority: study.fit_priority
    threads: study.fit_threads
    resources:
        **study.resources("fit"),
    shell:
        "exec {study.job} {log} fit {wildcards.model} {wildcards.algorithm} {wildcards.N}"
        " {wildcards.fingerprint} {wildcards.sims}"


rule wave:
    """With stop_early or simulations: auto, later batches wait here for the earlier ones."""
    input:
        study.wave_inputs,
    output:
        touch(study.work + "/ranks/{model}/{algorithm}/N{N}/{fingerprint}/before-{stop}"),
    priority: 3000
    localrule: True
