apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: tensorflow-allreduce
spec:
  image: tensorflow/tensorflow
  framework: tensorflow
  trainer:
    entrypoint: python train.py
    min-instance: 2
