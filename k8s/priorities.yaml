apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: paddle-extra
# Below every pod that names no class, and below the -10 under which the cluster autoscaler adds no node.
value: -100
preemptionPolicy: Never
description: A TrainingJob's trainers above its minimum. They give way to any other pod, and push none aside.
