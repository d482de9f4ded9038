apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: tensorflow-pserver
spec:
  image: tensorflow/tensorflow
  framework: tensorflow-ps
  pserver:
    min-instance: 1
  trainer:
    entrypoint: python train.py
    min-instance: 3  # The chief and two workers.
