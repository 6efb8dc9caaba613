from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from wsod_lightning.networks.stages import Inputs
from wsod_lightning.pseudo_labels.discovery import living_first, named_object, with_holders, word_map
from wsod_lightning.pseudo_labels.judges import WordMapJudge
from wsod_lightning.pseudo_labels.patches import PatchGraph
from wsod_lightning.pseudo_labels.settings import DiscoverySettings
from wsod_lightning.pseudo_labels.words import Reading

DOG, BICYCLE = 1, 2


@pytest.fixture
def scene():
    """Which object each patch shows: a dog on the left, a bicycle on the right."""
    layout = torch.zeros(22, 22, dtype=torch.long)
    layout[6:16, 2:9], layout[6:16, 12:20] = DOG, BICYCLE
    return layout


def graph_of(layout, depth=None):
    torch.manual_seed(0)
    tokens = F.one_hot(layout, 32).permute(2, 0, 1) + 0.05 * torch.randn(32, 22, 22)
    pixels = torch.full((1, 3, 22, 22), 0.5)
    inputs = Inputs(pixels, None if depth is None else depth[None, None])
    return PatchGraph([tokens], inputs, (layout > 0).flatten().float(), DiscoverySettings())


def spot(row, column):
    place = torch.zeros(22, 22)
    place[row : row + 2, column : column + 2] = 1
    return place.flatten()


def reading(word):
    return Reading(word, word + 1e-6, torch.ones_like(word), torch.zeros_like(word), torch.zeros_like(word))


def map_of(scene, word):
    graph, seeds = graph_of(scene), (scene > 0).flatten().float()
    return word_map(graph, seeds, named_object(graph, seeds, reading(word)), reading(word)).view(22, 22)


def test_a_few_seeds_grow_into_their_whole_object(scene):
    assert torch.equal(graph_of(scene).grow(spot(8, 4)) > 0.5, scene.flatten() == DOG)


def test_depth_tells_apart_what_looks_alike(scene):
    twins, seeds, other = (scene > 0).long(), spot(8, 4), scene.flatten() == BICYCLE
    plain, deep = (graph_of(twins, depth).grow(seeds) for depth in (None, (scene == DOG).float()))
    assert deep[other].mean() < plain[other].mean() - 0.02


@pytest.mark.parametrize(("word", "named"), [(spot(8, 4), DOG), (spot(8, 14), BICYCLE)])
def test_the_word_chooses_a_whole_object_from_a_part_of_it(scene, word, named):
    found = named_object(graph_of(scene), (scene > 0).flatten().float(), reading(word))
    assert torch.equal(found > 0.5, scene.flatten() == named)


def test_a_word_that_is_not_seen_chooses_nothing(scene):
    found = named_object(graph_of(scene), (scene > 0).flatten().float(), reading(1e-4 * spot(8, 4)))
    assert torch.equal(found > 0.5, scene.flatten() > 0)


def test_a_person_joins_the_object_only_if_they_touch_it(scene):
    ball, person = scene == DOG, reading(spot(8, 4))._replace(person=spot(8, 14))
    assert torch.equal(with_holders(graph_of(scene), ball.flatten().float(), person) > 0.5, ball.flatten())
    scene[6:16, 9:12] = BICYCLE
    assert torch.equal(with_holders(graph_of(scene), ball.flatten().float(), person) > 0.5, scene.flatten() > 0)


def test_an_unseen_word_gives_the_judge_no_opinion(scene):
    assert not map_of(scene, 1e-4 * spot(8, 4)).any()


def test_an_object_that_the_word_ruled_out_counts_as_worse_than_background(scene):
    found = map_of(scene, spot(8, 4))
    assert found[scene == BICYCLE].max() < found[scene == 0].min() < 1 < found[scene == DOG].min()


def test_the_judge_dislikes_missing_parts_and_extra_background(scene):
    judge, evidence = WordMapJudge(), SimpleNamespace(word_map=map_of(scene, spot(8, 4))[None, None])
    dog = (scene == DOG).float()[None, None]
    worse = [dog * (torch.arange(22) < 5), F.max_pool2d(dog, 3, 1, 1), (scene > 0).float()[None, None], 1 - dog]
    for mask in [*worse, torch.ones_like(dog), torch.zeros_like(dog)]:
        assert judge(evidence, mask) < judge(evidence, dog) - 0.1


def test_a_person_comes_before_a_larger_thing_unless_the_word_names_it(scene):
    person, thing = scene.flatten() == DOG, scene.flatten() == BICYCLE
    unnamed, named = (reading(share * thing)._replace(person=spot(8, 4)) for share in (0.01, 0.9))
    assert torch.equal(living_first(graph_of(scene), thing.float(), unnamed) > 0.5, person)
    assert torch.equal(living_first(graph_of(scene), thing.float(), named) > 0.5, person | thing)


def test_an_animal_is_taken_from_what_it_sits_on(scene):
    scene[3:19, 10:21] = BICYCLE
    scene[6:16, 2:9], scene[8:14, 12:18] = 0, DOG
    both, seen = (scene > 0).flatten().float(), reading(spot(4, 11))
    assert living_first(graph_of(scene), both, seen) is both
    found = living_first(graph_of(scene), both, seen._replace(living=(scene == DOG).flatten().float()))
    assert torch.equal(found > 0.5, scene.flatten() == DOG)
