# Downloads one file into the public folder, which every job can read.
# Set the three variables, then: kubectl create -f k8s/examples/public-dataset.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: public-dataset-
  namespace: paddle-system
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: download
          image: python:3.11-slim
          env:
            - {name: URL, value: "https://data.example.com/housing.data"}
            - {name: SHA256, value: "what sha256sum prints for the file"}
            # Jobs see it at /pfs/DATACENTER/public/TARGET.
            - {name: TARGET, value: dataset/uci_housing/housing.data}
          command:
            - python
            - -c
            - |
              import hashlib, os, pathlib, sys, urllib.request, uuid

              target = pathlib.Path("/public", os.environ["TARGET"])
              target.parent.mkdir(parents=True, exist_ok=True)
              # The file gets its name only once it is complete and its checksum matches.
              draft, digest = target.with_name(f".{uuid.uuid4().hex}.part"), hashlib.sha256()
              try:
                  with urllib.request.urlopen(os.environ["URL"], timeout=60) as source, draft.open("wb") as file:
                      while piece := source.read(2**20):
                          digest.update(piece)
                          file.write(piece)
                  if digest.hexdigest() != os.environ["SHA256"].lower():
                      sys.exit(f"the download's SHA-256 is {digest.hexdigest()}, which is not SHA256")
                  draft.replace(target)
              except OSError as error:
                  sys.exit(f"cannot download to {target}: {error}")
              finally:
                  draft.unlink(missing_ok=True)
              print(f"stored {target}")
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Only the public folder is mounted. The controller creates it with the first account.
            # With the csi or the claim component, start the subPath with STORAGE_PATH, less its first slash.
            - {name: storage, mountPath: /public, subPath: public}
      volumes:
        - name: storage
          persistentVolumeClaim: {claimName: paddle-storage}
