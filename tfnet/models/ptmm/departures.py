"""Where a TF's activity and its mRNA part ways."""

from __future__ import annotations

import numpy as np

from tfnet.models.layout import indicators


def departures(activity: np.ndarray, mrna: np.ndarray, noise: np.ndarray, course: np.ndarray) -> dict[str, np.ndarray]:
    """TFs x courses summaries of TFs x samples activity and earlier mRNA, which share a scale.

    `discord` is 0 where the two are equal, 1 where they are unrelated or only one moves, and 2 where they are
    opposite. They have `parted` if it is above 0.7, and their mean squared gap exceeds its `noise` variance by
    more than chance allows in a course of that length.
    """
    members = indicators(course)
    length = members.sum(axis=0)
    members /= length
    activity_size, mrna_size, gap = (part**2 @ members for part in (activity, mrna, activity - mrna))
    discord = gap / (activity_size + mrna_size + 1e-30)
    return {
        "activity_size": np.sqrt(activity_size),
        "mrna_size": np.sqrt(mrna_size),
        "discord": discord,
        "parted": (discord > 0.7) & (gap > noise @ members * (1 + 4 / np.sqrt(length))),
    }
