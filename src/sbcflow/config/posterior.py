"""Give each model in a posterior SBC block a twin, which later steps treat as any other model."""

from sbcflow.config.study import Study
from sbcflow.core.errors import UserError, unknown

_SUFFIX = ".posterior"


def with_posterior_models(study: Study) -> tuple[Study, dict[str, str]]:
    """Return the study with the twins in its grid, and the name of each twin's original."""
    models, resources, grid, origins = dict(study.models), dict(study.resources.models), [], {}
    for number, block in enumerate(study.grid, 1):
        if not block.posterior:
            grid.append(block)
            continue
        for name in block.models:
            if name not in study.models:
                raise UserError(f"grid[{number}].models: {unknown('model', name, study.models)}")
            model = study.models[name]
            if not model.observed:
                raise UserError(f"grid[{number}]: posterior SBC needs models.{name}.observed.")
            if name + _SUFFIX in study.models:
                raise UserError(f"models.{name}{_SUFFIX}: posterior SBC needs this name.")
            label = (model.datasets or name) + _SUFFIX
            models[name + _SUFFIX] = model.model_copy(update={"datasets": label})
            origins[name + _SUFFIX] = name
            if name in resources:
                resources.setdefault(name + _SUFFIX, resources[name])
        names = [name + _SUFFIX for name in block.models]
        grid.append(block.model_copy(update={"models": names}))
    requests = study.resources.model_copy(update={"models": resources})
    return study.model_copy(update={"models": models, "grid": grid, "resources": requests}), origins


def original_name(twin: str) -> str:
    return twin.removesuffix(_SUFFIX)
