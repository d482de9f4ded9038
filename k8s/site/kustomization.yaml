# This folder is the only one to edit. Keep it when you upgrade.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

# Name the image that you built from the Dockerfile.
images:
  - name: paddlecloud
    newName: registry.example.com/paddlecloud
    newTag: 0.2.0

# Each component takes its values from settings.env.
components:
  # Choose exactly one source for the shared volume.
  - ../components/hostpath
  # - ../components/nfs
  # - ../components/cephfs
  # - ../components/efs
  # - ../components/csi
  # - ../components/claim

  # Choose how users reach the proxy from outside the cluster.
  # - ../components/aws-load-balancer
  # - ../components/gateway
  # - ../components/ingress
  # - ../components/nodeport

  # Add this to ingress if the Ingress controller is Traefik.
  # - ../components/traefik

  # Without cert-manager, you create the Secret paddle-proxy-tls yourself.
  # - ../components/cert-manager

# Each server gets a ConfigMap of the settings. A change renames both, which restarts the pods one at a time.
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
