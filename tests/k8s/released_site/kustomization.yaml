# This folder is the only one to edit. Keep it when you upgrade.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# The image that you built from the Dockerfile.
images:
  - name: paddlecloud
    newName: registry.example.com/paddlecloud
    newTag: 0.1.0

# Each takes its values from settings.env.
components:
  # The shared volume: exactly one.
  - ../components/hostpath
  # - ../components/nfs
  # - ../components/cephfs

  # How users reach the proxy from outside the cluster.
  # - ../components/ingress
  # - ../components/nodeport

  # Without this, you make the Secret paddle-proxy-tls yourself.
  # - ../components/cert-manager

# One copy for each server. A change renames them, which restarts the pods in turn.
configMapGenerator:
  - {name: paddle-settings, namespace: paddle-system, envs: [settings.env]}
  - {name: paddle-settings, namespace: paddle-controller, envs: [settings.env]}
generatorOptions:
  labels: {app.kubernetes.io/part-of: paddlecloud}

replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.API_SERVER_PORT}
    targets:
      - select: {kind: NetworkPolicy, labelSelector: app.kubernetes.io/part-of=paddlecloud}
        fieldPaths: [spec.egress.0.ports.0.port]
