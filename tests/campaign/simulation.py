"""Whole campaigns against known rewards. Each user of one ledger is a campaign of their own."""

from collections import defaultdict

import numpy as np

import sparsebandit as sb


def simulate_reports(
    path,
    basis,
    means,
    *,
    campaigns,
    days,
    batch,
    noise=None,
    stock=1.0,
    delay=0,
    lost=0.0,
    drift=0.0,
    **options,
):
    """Returns each campaign's report and true lift.

    The true lift is the expected reward of the model's picks less that of all nodes in stock on their days.
    `noise(generator, mean)` draws a reward, and `drift` is added to all rewards for each day that passes.
    """
    campaign, generator = sb.Campaign.create(path, basis, **options), np.random.default_rng(0)
    ids = campaign.basis.ids
    mean_of, on_the_way, gains = dict(zip(ids.tolist(), means.tolist(), strict=True)), [], {}
    for day in range(days):
        in_stock = generator.random(len(ids)) < stock
        picks = campaign.ask(batch, users=range(campaigns), only=None if stock == 1 else ids[in_stock])
        average = means[in_stock].mean()
        for pick in picks:
            mean = mean_of[pick["node"]]
            gains[pick["trial"]] = mean - average
            reward = (mean if noise is None else noise(generator, mean)) + drift * day
            pick["reward"] = None if generator.random() < lost else reward
        on_the_way.append(picks)
        if day >= delay:
            campaign.tell(on_the_way[day - delay])
    truths = defaultdict(list)
    for row in campaign.export():
        if row["source"] == "model" and row["state"] == "recorded":
            truths[row["user"]].append(gains[row["trial"]])
    return [(campaign.report(user=user), float(np.mean(lifts))) for user, lifts in truths.items()]


def coverage(results):
    """Among the reports that give an interval, which most must."""
    spans = [(report["interval"], truth) for report, truth in results if report["interval"]]
    assert len(spans) >= 0.8 * len(results)
    return float(np.mean([low <= truth <= high for (low, high), truth in spans]))


def clicks(generator, mean):
    return float(generator.random() < mean)


def purchases(generator, mean):
    """Mostly nothing, else a log-normal amount that averages 1."""
    return clicks(generator, mean) * generator.lognormal(-0.5, 1.0)


def gaussian(generator, mean):
    return generator.normal(mean, 1.0)
