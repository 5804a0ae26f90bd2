"""Made-up tables of a population of seeds."""

import pandas as pd

from gatescope.paper.verdicts import verdicts


def population(accuracies, epochs=60, **tables):
    seeds = range(len(accuracies))
    runs = {"seed": seeds, "accuracy": accuracies, "dev_accuracy": accuracies, "dev_loss": 0}
    evidence = pd.DataFrame(
        {"seed": seed, "measure": measure, "value": accuracies[seed] ** 9}
        for seed in seeds
        for measure in ("accuracy", "input_gating", "output_gating")
    ).assign(low=0, high=1, n=9, reading="default")
    tables |= {
        "runs": pd.DataFrame(runs).assign(epochs=epochs, learnt=True),
        "evidence": evidence,
        "baselines": evidence[:0],
    }
    return {entry["id"]: entry for entry in verdicts(tables)}
