"""Follows the middle of a heart's wall through the cycle."""

from pipeline.geometry.heart import Heart
from pipeline.geometry.view import resample
from pipeline.motion.flow import apparent_flow, middle_slices
from pipeline.motion.strain import Track, track_wall
from pipeline.networks.models import Models


def tracked_slices(heart: Heart) -> list[int]:
    """The middle 70%, where the flow is trusted, less any whose ring is open."""
    wall = heart.ed_wall
    middle = middle_slices(heart.labels[heart.ed_phase], skip_base=0.1, skip_apex=0.2)
    return [
        int(index)
        for index in wall.slices[(wall.closed.mean(1) > 0.95) & ~wall.at_valve]
        if index in middle
    ]


def track(heart: Heart, slices: list[int], models: Models) -> Track:
    images = resample(heart.pixels[:, slices], heart.cine.spacing_mm, heart.view)
    flow = apparent_flow(images, heart.ed_phase, models.flow)
    return track_wall(heart.ed_wall, slices, flow, heart.view)
