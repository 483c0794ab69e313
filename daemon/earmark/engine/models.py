"""All the models that an engine runs, and how they are loaded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Self, TypeAlias

from earmark.common.assets import POLICY, VOICE_MODEL
from earmark.custom.language import CustomLanguage
from earmark.custom.model import CustomModels
from earmark.engine.loaders import SECOND_OPINION, WORDS, OptionalModels, load_first_model
from earmark.engine.settings import EngineSettings
from earmark.language.model import Excerpt, LanguageModel, Scores
from earmark.policy.card import PolicyCard
from earmark.routing.checks import check_model_labels
from earmark.speakers.diarization.clustering import SHIPPED_TRAITS, TRAITS
from earmark.speakers.diarization.model import DiarizationModel
from earmark.speakers.registry import SpeakerRegistry
from earmark.traits.model import VoiceModel
from earmark.vad.model import VadModel
from earmark.vad.prompts import Prompts
from earmark.words.listening import Utterance, listen, reread
from earmark.words.mixing import Opening
from earmark.words.requests import Intent

LinePrompts: TypeAlias = Mapping[str | None, Prompts | None]


def load_prompts(settings: EngineSettings) -> LinePrompts:
    """Lines that have the same prompts share them."""
    load = cache(Prompts.load)
    return {name: load(own.decision.prompts, own.attendant.recordings) for name, own in settings.by_line.items()}


@dataclass
class Models:
    """Engines may share them."""

    vad: VadModel
    voices: Mapping[str, VoiceModel]
    """By the key of their evidence."""
    registry: SpeakerRegistry
    diarization: DiarizationModel
    policy: PolicyCard
    optional: OptionalModels
    custom: CustomModels = field(default_factory=CustomModels)
    prompts: LinePrompts = field(default_factory=dict)
    language: LanguageModel | None = None

    @classmethod
    def for_voices(cls, settings: EngineSettings) -> Self:
        registry = SpeakerRegistry(settings.speakers, settings.data_folder)
        voices = {TRAITS: VoiceModel(settings.voice_model)}
        if settings.voice_model != VOICE_MODEL:  # Diarization was fitted on the shipped one.
            voices[SHIPPED_TRAITS] = VoiceModel(VOICE_MODEL)
        diarization = DiarizationModel.read(settings.speakers.diarization)
        policy, optional = PolicyCard.read(settings.policy), OptionalModels(settings)
        return cls(VadModel(settings.vad_model), voices, registry, diarization, policy, optional)

    @classmethod
    def load(cls, settings: EngineSettings) -> Self:
        """All but the language models, which may have to be downloaded."""
        models = cls.for_voices(settings)
        models.custom = CustomModels.load(settings.models)
        if settings.policy == POLICY and (settings.language.model == "light" or models.custom.language):
            models.policy = models.policy.without_allowances()
        for own in settings.by_line.values():
            check_model_labels(own, models.custom.labels)
        models.prompts = load_prompts(settings)
        return models

    def load_for_language(self, settings: EngineSettings) -> None:
        """A user's own model is taken as it was read, whatever is in its folder by now."""
        own = self.custom.language
        self.language = CustomLanguage(own) if own else load_first_model(settings.model_copy(update={"models": ()}))

    def has_second_opinion(self, settings: EngineSettings, candidates: Collection[str]) -> bool:
        """Whether a stream with those candidates asks for one."""
        return settings.has_second_opinion(has_candidates=bool(candidates), has_own_model=bool(self.custom.language))

    def run(self, speech: Excerpt | Utterance | Opening) -> Scores | Intent | None:
        """None if the model for it is not loaded."""
        if self.language is None:
            return None
        if isinstance(speech, Utterance):
            return listen(recogniser, speech) if (recogniser := self.optional.get(WORDS)) else None
        if isinstance(speech, Opening):
            return reread(readers, speech) if (readers := self.optional.rereaders()) else None
        model: LanguageModel | None = self.optional.get(SECOND_OPINION) if speech.is_second_opinion else self.language
        return model.score(speech.samples, speech.is_coarse, speech.with_traits) if model else None
