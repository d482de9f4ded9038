apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: paddle-servers
value: 1000000
description: PaddleCloud's own servers, which must find room in a cluster that jobs have filled.
