# Each server's namespace gets a claim for the whole shared volume. A storage component sets its source.
# Kubernetes requires a size, but does not enforce it on these kinds of volume.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: paddle-system-storage
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Ti}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: paddle-system, name: paddle-storage}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: paddle-storage
  namespace: paddle-system
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: paddle-system-storage
  resources:
    requests: {storage: 1Ti}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: paddle-controller-storage
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Ti}
  persistentVolumeReclaimPolicy: Retain
  claimRef: {namespace: paddle-controller, name: paddle-storage}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: paddle-storage
  namespace: paddle-controller
spec:
  accessModes: [ReadWriteMany]
  storageClassName: ""
  volumeName: paddle-controller-storage
  resources:
    requests: {storage: 1Ti}
