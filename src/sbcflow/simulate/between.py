"""Simulate for a `between` block: draw one of its models at random, and then a dataset from that.

If only the dataset were drawn again after a refusal, a model that is often refused would be true
more often than its evidence says. So the model is drawn again too, and a dataset must suit every
model, whichever it came from. The choice then depends on the data alone, and leaves the models'
posterior probabilities as they are.
"""

from dataclasses import dataclass

import numpy as np

from sbcflow.core.errors import DrawRefused, UserError, blaming
from sbcflow.core.records import fingerprint
from sbcflow.core.seeds import Seeds
from sbcflow.models.model import Values
from sbcflow.simulate.simulation import Simulation
from sbcflow.simulate.simulator import MAX_REDRAWS, Simulator


def _data_for(fitted: Simulator, source: Simulator, drawn: Values) -> Values:
    """A model keeps its own fixed data, such as a prior's scale, whichever model has drawn."""

    def is_new(name: str) -> bool:
        if name not in source.fixed or name in source.model.outcomes:
            return True
        return fingerprint(drawn[name]) != fingerprint(source.fixed[name])

    return source.fixed | drawn | fitted.fixed | {k: v for k, v in drawn.items() if is_new(k)}


@dataclass
class Mixture:
    """The simulators of a block's models. Every candidate gets the same datasets from them."""

    simulators: dict[str, Simulator]
    """By the name of its model in the config."""
    label: str
    """The name from which the datasets' seeds derive."""

    def _draw(self, source: Simulator, rng: np.random.Generator, seeds: Seeds) -> dict[str, Values]:
        """Give one dataset as each model needs it, or raise `DrawRefused` if any refuses it."""
        datasets = {}
        _, drawn = source.draw(rng, seeds)
        for name, fitted in self.simulators.items():
            with blaming(f"as data for {name}"):
                data = fitted.model.complete_data(_data_for(fitted, source, drawn))
                is_accepted = fitted.accepts(data)
            if not is_accepted:
                raise DrawRefused(f"The accept() of {name} refused it.")
            if fitted.is_derived and fitted.model.derivation:
                fitted.model.derivation.require_within_bounds(data)
            datasets[name] = data
        return datasets

    def simulate(self, model: str, seeds: Seeds) -> Simulation:
        """Make one simulation for the candidate of this model. It has no truth to rank."""
        rng = seeds._replace(datasets=self.label).rng("simulate")
        sources, drawn_from = list(self.simulators.values()), []
        for redraws in range(MAX_REDRAWS):
            drawn_from.append(int(rng.integers(len(sources))))
            source = sources[drawn_from[-1]]
            with blaming(place := source.functions.place_of(seeds)), source.calling(place):
                try:
                    data = self._draw(source, rng, seeds)[model]
                except DrawRefused as error:
                    refusal = error
                    if any(each.is_folder for each in sources):
                        raise UserError(
                            f"{error} A folder of datasets cannot draw again."
                        ) from None
                    continue
                inits = self.simulators[model].functions.inits(seeds, data)
                return Simulation(seeds, {}, data, inits, redraws, drawn_from)
        raise UserError(f"{MAX_REDRAWS:,} datasets in a row were refused. The last: {refusal}")
