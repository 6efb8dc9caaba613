"""The numbers that the discovery of first labels was tuned to. Change one with `+discovery.settings.NAME=VALUE`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiscoverySettings:
    # Seeds
    contrast_floor: float = 0.35  # attention counts this much where colour and depth do not stand out
    contrast_share: float = 0.35  # of the seeds, that go by colour and depth alone
    word_share: float = 0.2  # of the seeds, that go by the word
    relief_in_seeds: float = 0.8  # a seed loses this part where nothing stands before its surroundings

    # Likeness of patches. Features bleed into an object's surroundings, and colour and depth do not
    colour_share: float = 0.1
    colour_scale: float = 0.03
    depth_share: float = 0.1
    depth_scale: float = 0.02
    relief_share: float = 0.1
    relief_scale: float = 0.1
    word_smoothing: float = 0.1  # the temperature at which CLIP's reading is averaged over like patches

    # Growing
    cut: float = 0.62  # of the range of affinities. Above one half, since seeds spread too far rather than too little
    depth_cut: float = 0.08  # is added to it for a photo with depth, as NLPR prefers
    relief_in_affinity: float = 0.15  # as for the seeds
    steepness: float = 15  # of the first guess at that cut
    ridge: float = 15 / 484  # for each patch
    least_peak: float = 0.75  # the ridge lowers a small object, which tightens its outline but must not erase it
    bottom_border: float = 0.5  # its weight as background. The frame cuts more objects there than on the other sides
    outline_steepness: float = 6  # of the label. It stays soft there, for the refiner to decide

    # Choosing
    same_object: float = 0.5  # the likeness that joins two neighbours
    smallest_object: int = 3  # patches
    candidate: float = 0.7  # of a map's mean on its object
    seen: float = 0.001  # below this probability everywhere, CLIP does not see the word at all
    rival: float = 0.3  # an object is dropped below this part of the best object's match with the word
    rival_as_background: float = 0.3  # the share of the background that dropped objects then make up

    # People
    person: float = 0.75  # the probability from which CLIP is believed that there is one
    person_gain: float = 1.15  # takes in their clothes

    # The living first, whatever the word. For a model whose unprompted map matters more than the labels' words
    living_first: bool = False
    bystander: float = 0.35  # as `person`, for those who touch nothing
    least_bystander: float = 0.03  # of the image
    named: float = 0.3  # the word's mean probability from which an object stays beside people
    animal: float = 0.8  # as `person`
    perch: float = 0.55  # an animal is taken from what it sits on below this part of their area
    perch_life: float = 0.3  # and if the rest looks alive by less than this part of the animal's reading
    perch_as_background: float = 0.4
