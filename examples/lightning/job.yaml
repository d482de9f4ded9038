apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: lightning
spec:
  image: pytorchlightning/pytorch_lightning
  framework: lightning
  trainer:
    entrypoint: python train.py
    min-instance: 2
