"""SIMULATED: the two experiments of PaddleCloud's 2017 elastic scheduler (EDL), elastic against fixed size.

The job scheduler and the state machine are the controller's own code. kube-scheduler, the nodes and time are
simulated.
"""

from dataclasses import replace
from pathlib import Path
from statistics import mean

import click
from simulation.cluster_model import TICK, Assumptions
from simulation.driver import Case, Simulation, Trace

_NGINX = {-30: 400, 90: 300, 180: 200, 270: 100, 360: 200, 450: 300, 540: 400}
ARRIVALS = {"fixed": Case(20, 10, 60, 60, 600), "elastic": Case(20, 10, 2, 60, 600)}
# The report's text gives the fixed jobs 60 trainers here too. Its script and its logs give them 15.
BESIDE_NGINX = {"fixed": Case(6, 5, 15, 15, 660, _NGINX), "elastic": Case(6, 5, 2, 60, 660, _NGINX)}
VARIANTS = {
    "default": Assumptions(),
    "slow-stop": replace(Assumptions(), stop_seconds=(30, 30)),
    "slow-start": replace(Assumptions(), start_seconds=(10, 20)),
    "mixed-nodes": replace(Assumptions(), cores=(12,) * 70 + (24,) * 63),
}
_COLOURS = {"fixed": "#777777", "elastic": "#0b62b5"}

Traces = dict[str, list[Trace]]


@click.command(help=__doc__)
@click.option("--variant", type=click.Choice(list(VARIANTS)), default="default", help="Other assumptions.")
@click.option("--seeds", type=click.IntRange(1, 100), default=3, help="How many runs to average.")
@click.option(
    "--plots", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Draw SVGs here."
)
def main(variant: str, seeds: int, plots: Path | None) -> None:
    arrivals, beside = (
        {
            mode: [Simulation(case, VARIANTS[variant], seed).run() for seed in range(seeds)]
            for mode, case in cases.items()
        }
        for cases in (ARRIVALS, BESIDE_NGINX)
    )
    print(f"SIMULATED, {variant} assumptions, mean of {seeds} runs")
    print(f"{'':52}{'fixed':>8}{'elastic':>9}{'change':>9}")
    print("20 jobs (published: 280.5 s and 42.9 s, -84.7%; target -95%)")
    _print_row("seconds until a trainer's pod runs", arrivals, "first_trainer")
    _print_row("seconds until a trainer's code begins", arrivals, "begun")
    _print_row("% of CPU requested by running pods", arrivals, "requested")
    print("6 jobs beside nginx (published: 61.9% and 83.4%; target 92%)")
    _print_row("% of CPU requested by running pods", beside, "requested")
    _print_row("the same, less pods that are stopping or waiting", beside, "working")
    _print_row("seconds until a new nginx pod runs", beside, "nginx_waits")
    stopped = [mean(len(trace.trainers_stopped) for trace in case["elastic"]) for case in (arrivals, beside)]
    print("Elastic trainers stopped: {:.0f} in the first case, {:.0f} in the second".format(*stopped))
    if plots:
        _plot(plots / "elastic-arrivals.svg", arrivals, ("pending", "jobs pending"))
        _plot(plots / "elastic-nginx.svg", beside, ("nginx", "nginx pods running"))


def _print_row(title: str, traces: Traces, field: str) -> None:
    def average(mode: str) -> float:
        runs = (getattr(trace, field) for trace in traces[mode])
        return float(mean(mean(run.values() if isinstance(run, dict) else run) for run in runs))

    fixed, elastic = average("fixed"), average("elastic")
    print(f"  {title:50}{fixed:8.1f}{elastic:9.1f}{elastic / fixed - 1:+9.1%}")


def _plot(path: Path, traces: Traces, first: tuple[str, str]) -> None:
    """Plots the first run of each mode."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "edl", "font.size": 9})
    figure = Figure(figsize=(8, 2.6), layout="constrained")
    for axes, (field, title) in zip(
        figure.subplots(1, 2), (first, ("requested", "% of CPU requested")), strict=True
    ):
        for mode, (trace, *_) in traces.items():
            values, style = getattr(trace, field), "--" if mode == "fixed" else "-"
            axes.plot([i * TICK for i in range(len(values))], values, style, label=mode, color=_COLOURS[mode])
        axes.set(
            title=f"{title} (simulated)", xlabel="seconds", ylim=(0, 100 if field == "requested" else None)
        )
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
