rule datasets:
    """Simulate every dataset, and stop there."""
    input:
        study.all_datasets,
        study.derived_target,


rule simulate:
    input:
        study.simulate_inputs,
    output:
        study.work + "/datasets/{model}/N{N}/{fingerprint}/{sims}.jsonl",
    log:
        study.folder + "/logs/simulate/{model}/N{N}/{sims}.{fingerprint}.log",
    priority: 3000
    resources:
        **study.resources("simulate"),
    shell:
        "exec {study.job} {log} simulate {wildcards.model} {wildcards.N}"
        " {wildcards.fingerprint} {wildcards.sims}"


rule derive:
    input:
        stamp=study.derive_stamp,
    output:
        directory(study.folder + "/derived/{model}"),
    log:
        study.folder + "/logs/derive/{model}.log",
    priority: 1000
    resources:
        **study.resources("simulate"),
    shell:
        "exec {study.job} {log} derive {wildcards.model} {input.stamp}"
