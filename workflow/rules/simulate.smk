rule datasets:
    """Simulate every dataset, and stop there."""
    input:
        study.all_datasets,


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
