apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: paddle-collective
spec:
  image: paddlepaddle/paddle:3.0.0
  trainer:
    entrypoint: python train.py
    min-instance: 2
