apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: pytorch-elastic
spec:
  image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
  framework: pytorch
  resizePolicy: Elastic
  trainer:
    entrypoint: torchrun train.py
    min-instance: 2
    max-instance: 4
