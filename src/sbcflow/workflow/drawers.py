"""Put together all that draws a model's simulations."""

from sbcflow.errors import UserError
from sbcflow.fit.watch import Watch
from sbcflow.simulate.drawing import Drawer
from sbcflow.simulate.replicating import Conditional
from sbcflow.simulate.simulator import Simulator
from sbcflow.stan.build import declarations
from sbcflow.workflow.layout import Layout


def drawer(
    layout: Layout,
    name: str,
    simulator: Simulator,
    watch: Watch,
    conditional: Conditional | None = None,
) -> Drawer:
    model, generator = layout.plan.study.models[name], None
    declared = declarations(model) if layout.plan.gives_stan_data(name) else None
    if declared and not conditional and (executable := layout.stan_simulator(name)):
        from sbcflow.stan.generator import Generator

        try:
            generator = Generator(executable, declared)
        except UserError as error:
            raise UserError(f"{simulator.path}: {error}") from None
    return Drawer(model, simulator, watch.calling, declared, generator, conditional)
