"""Imports TensorFlow and TFDS quietly, off the accelerator and away from the network."""

import os

# Both libraries look for cloud credentials and catalogues unless told not to.
os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True
tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
tfds.disable_progress_bar()
tf.config.set_visible_devices([], "GPU")

__all__ = ["tf", "tfds"]
