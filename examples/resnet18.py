"""Explain a pretrained ResNet-18 on a photograph, and save the heatmap.

Needs the `notebooks` extra, and downloads the model: python examples/resnet18.py [PHOTO] [--out resnet18.png]
Without a photo it takes scikit-image's Chelsea the cat (CC0, by Stefan van der Walt).
"""

import argparse

import keras
import keras_hub
import numpy as np
from keras import layers
from PIL import Image, ImageOps
from skimage import data

import lrp

MEAN = 255 * np.array([0.485, 0.456, 0.406])
STD = 255 * np.array([0.229, 0.224, 0.225])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", nargs="?")
    parser.add_argument("--out", default="resnet18.png")
    arguments = parser.parse_args()

    photo = ImageOps.exif_transpose(Image.open(arguments.photo)) if arguments.photo else Image.fromarray(data.chelsea())
    pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), (224, 224)))[None]
    resnet = keras_hub.models.ImageClassifier.from_preset("hf://timm/resnet18.a1_in1k", preprocessor=None)
    model = keras.Sequential([keras.Input((224, 224, 3)), layers.Normalization(mean=MEAN, variance=STD**2), resnet])

    explanation = lrp.explain(model, pixels)

    explanation.plot().savefig(arguments.out, dpi=120)
    name = keras_hub.utils.imagenet_id_to_name(int(explanation.target[0]))
    print(f"{name}, logit {explanation.score[0]:.2f}. The heatmap is in {arguments.out}")


if __name__ == "__main__":
    main()
