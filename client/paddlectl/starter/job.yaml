apiVersion: paddlepaddle.org/v1
kind: TrainingJob
metadata:
  generateName: __NAME__-  # Each submit adds five characters. `name:` gives a fixed name.
spec:
  image: __IMAGE__  # It must hold the libraries that your code imports.
  framework: __FRAMEWORK__
  trainer:
    entrypoint: python train.py
    min-instance: 2  # How many trainers.
    resources:
      limits:  # For each trainer.
        cpu: 1
        memory: 1Gi
        # nvidia.com/gpu: 1
