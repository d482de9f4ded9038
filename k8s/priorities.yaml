apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: paddle-extra
# This is lower than the priority of a pod with no class. It is also lower than -10, so the cluster
# autoscaler adds no node for these pods.
value: -100
preemptionPolicy: Never
description: A TrainingJob's trainers above its minimum. Any other pod can preempt them, and they preempt none.
