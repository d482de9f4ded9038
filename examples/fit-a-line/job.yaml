apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: fit-a-line
spec:
  image: python:3.12-slim
  pserver:
    min-instance: 1
  trainer:
    entrypoint: python train.py
    min-instance: 2
