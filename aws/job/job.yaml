apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  name: fit-on-efs
spec:
  image: public.ecr.aws/docker/library/python:3.12-slim
  trainer:
    entrypoint: python train.py $HOME/data/line.csv $HOME/models/line.json
    min-instance: 3
