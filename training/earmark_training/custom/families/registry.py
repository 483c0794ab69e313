"""The families by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from earmark.custom.features import FeatureKind
from earmark.language.settings import LanguageSettings
from earmark_training.custom.families import adapted, classical, resnet, whisper
from earmark_training.custom.families.task import Fitted, TrainingTask
from earmark_training.custom.workspace import quietly

QUICK = ("svm", "resnet", "whisper", "adapted")


class Pretrained(NamedTuple):
    """A frozen graph between the features and the part that learns."""

    load: Callable[[], bytes]
    credit: str


class Family(NamedTuple):
    name: str
    description: str
    features: FeatureKind
    fit: Callable[[TrainingTask], Fitted]
    pretrained: Pretrained | None = None
    is_keras: bool = False


def families(language: LanguageSettings, resnet_folder: Path | None, threads: int) -> dict[str, Family]:
    def network(name: str, description: str, features: FeatureKind) -> Family:
        return Family(name, description, features, partial(_fit_network, name, threads), is_keras=True)

    image = Pretrained(partial(resnet.encoder, resnet_folder), resnet.CREDIT)
    speech = Pretrained(partial(whisper.encoder, language), whisper.credit(language))
    built_in = Pretrained(partial(adapted.encoder, language), whisper.credit(language))
    by_stage = partial(classical.linear, emphasis=resnet.EMPHASIS)
    every = (
        Family("knn", "Nearest neighbours on MFCC and spectral statistics", "statistics", classical.knn),
        Family("svm", "An RBF SVM on MFCC and spectral statistics", "statistics", classical.svm),
        Family("forest", "A random forest on MFCC and spectral statistics", "statistics", classical.forest),
        Family("resnet", "A linear head on an ImageNet ResNet-18, frozen", "pictures", by_stage, image),
        Family("whisper", "A linear head on Whisper's encoder, frozen", "whisper", classical.linear, speech),
        Family("adapted", "The built-in language model, with a linear correction", "whisper", adapted.fit, built_in),
        network("mlp", "A perceptron on the means and deviations of MFCCs", "moments"),
        network("gru", "Two stateful GRU layers on MFCCs, deltas, pitch and magnitude", "frames"),
        network("lstm", "Two stateful LSTM layers on MFCCs, deltas, pitch and magnitude", "frames"),
        network("cnn", "Three convolutions on a mel spectrogram", "mel"),
        network("crnn", "Three convolutions and a GRU on a mel spectrogram", "mel"),
        network("wave", "A dense network on the raw wave, as a baseline", "wave"),
    )
    return {family.name: family for family in every}


def _fit_network(name: str, threads: int, task: TrainingTask) -> Fitted:
    # TensorFlow takes seconds to import, and the quick families do without it.
    with quietly():
        from earmark_training.custom.families.networks import fit
        from earmark_training.fitting import use_threads

        use_threads(threads)
    return fit(name, task)
