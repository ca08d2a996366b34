"""Posterior SBC's blocks as models of their own, so that all else treats them as any other."""

from sbcflow.config.study import Study
from sbcflow.core.errors import UserError, unknown

_SUFFIX = ".posterior"


def with_posterior_models(study: Study) -> tuple[Study, dict[str, str]]:
    """The study with those models in its grid, and the model that each of them comes from."""
    models, resources, grid, origins = dict(study.models), dict(study.resources.models), [], {}
    for number, block in enumerate(study.grid, 1):
        for name in block.models * block.posterior:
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
        names = [name + _SUFFIX * block.posterior for name in block.models]
        grid.append(block.model_copy(update={"models": names}))
    requests = study.resources.model_copy(update={"models": resources})
    return study.model_copy(update={"models": models, "grid": grid, "resources": requests}), origins
