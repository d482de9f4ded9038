apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: paddle-pserver
spec:
  image: paddlepaddle/paddle:3.0.0
  env:
    - {name: GLOG_minloglevel, value: "1"}  # This hides Paddle's notices, so the loss is easy to see.
  pserver:
    min-instance: 1
  trainer:
    entrypoint: python train.py
    min-instance: 2
