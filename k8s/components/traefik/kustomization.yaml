# Choose this after ingress when the Ingress controller is Traefik, 3.4 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - servers-transport.yaml
patches:
  # Without this, Traefik would also take users' tokens over plain HTTP.
  - patch: |
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata:
        name: paddle-proxy
        namespace: paddle-system
        annotations: {traefik.ingress.kubernetes.io/router.tls: "true"}
  # Traefik reads this from the Service, and ignores it on an Ingress.
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: paddle-proxy
        namespace: paddle-system
        annotations:
          traefik.ingress.kubernetes.io/service.serverstransport: paddle-system-paddle-proxy@kubernetescrd
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.PUBLIC_HOST}
    targets:
      - select: {kind: ServersTransport, name: paddle-proxy}
        fieldPaths: [spec.serverName]
