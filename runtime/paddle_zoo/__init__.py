"""Trains, evaluates and predicts from a model definition alone. See docs/model-zoo.md in PaddleCloud.

It runs in users' images, so it needs only Python 3.8's standard library and the user's framework.
"""
