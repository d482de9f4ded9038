"""What a model definition's `feed` is asked to prepare data for."""


class Mode:
    """The values are plain strings, as in ElasticDL, so that they also work inside a traced function."""

    TRAINING = "training"
    EVALUATION = "evaluation"
    PREDICTION = "prediction"
