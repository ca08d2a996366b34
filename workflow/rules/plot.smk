rule figures:
    """Draw the figures, and stop there."""
    input:
        study.group_figures,
        study.study_figures,
        study.stamps,
        study.head_starts,


rule plot:
    input:
        study.plot_inputs,
    output:
        report(
            directory(study.folder + "/figures/{model}/N{N}"),
            patterns=["{figure}.png"],
            caption="../report/figure.rst",
            category="{model}",
            subcategory="N = {N}",
            labels={"figure": "{figure}"},
        ),
    log:
        study.folder + "/logs/plot/{model}/N{N}.log",
    priority: study.plot_priority
    resources:
        **study.resources("plot"),
    shell:
        "exec {study.job} {log} plot {wildcards.model} {wildcards.N}"
