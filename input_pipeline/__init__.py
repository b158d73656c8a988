"""TFDS builders, the tf.data stream, augmentation and generated people.

Only the stream and the builders need TensorFlow.
"""
