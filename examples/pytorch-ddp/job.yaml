apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: pytorch-ddp
spec:
  image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime
  framework: pytorch
  trainer:
    entrypoint: python train.py
    min-instance: 2
