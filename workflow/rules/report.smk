rule report:
    input:
        study.tables,
        study.model_check_target,
        study.group_figures,
        study.report_stamp,
    output:
        report(study.folder + "/report.html", caption="../report/report.rst", category="Report"),
        study.study_figures,
    log:
        study.folder + "/logs/report.log",
    resources:
        **study.resources("report"),
    shell:
        "exec {study.job} {log} report"


rule partial:
    """Tables, figures and a report from the fits finished so far, even while the study runs."""
    log:
        study.folder + "/logs/partial.log",
    resources:
        **study.resources("partial"),
    shell:
        "exec {study.partial_job} {log} partial"
