"""3,000 Fashion-MNIST images by Zalando Research, under the MIT licence, in LICENSE.txt."""

from pathlib import Path

ARCHIVE = Path(__file__).with_name("fashion-mnist-sample.zip")
