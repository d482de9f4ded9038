# Exposes the proxy on port 443 of an AWS load balancer, which passes TLS through. EKS by itself makes a Classic
# Load Balancer. Where the AWS Load Balancer Controller is installed, that makes a Network Load Balancer.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: paddle-proxy
        namespace: paddle-system
        annotations:
          service.beta.kubernetes.io/load-balancer-source-ranges: LOAD_BALANCER_SOURCE_RANGES
          # A watch, a log or a shell may be silent for long. By default a Classic Load Balancer cuts it after 60 s.
          service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout: LOAD_BALANCER_IDLE_SECONDS
          service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled: "true"
          # These two are for a Network Load Balancer, whose default is 350 s.
          service.beta.kubernetes.io/aws-load-balancer-listener-attributes.TCP-443: tcp.idle_timeout.seconds=LOAD_BALANCER_IDLE_SECONDS
          service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
      spec:
        type: LoadBalancer
replacements:
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.LOAD_BALANCER_SOURCE_RANGES}
    targets:
      - select: {kind: Service, name: paddle-proxy}
        fieldPaths:
          - metadata.annotations.[service.beta.kubernetes.io/load-balancer-source-ranges]
  - source: {kind: ConfigMap, name: paddle-settings, namespace: paddle-system, fieldPath: data.LOAD_BALANCER_IDLE_SECONDS}
    targets:
      - select: {kind: Service, name: paddle-proxy}
        fieldPaths:
          - metadata.annotations.[service.beta.kubernetes.io/aws-load-balancer-connection-idle-timeout]
      - select: {kind: Service, name: paddle-proxy}
        fieldPaths:
          - metadata.annotations.[service.beta.kubernetes.io/aws-load-balancer-listener-attributes.TCP-443]
        options: {delimiter: "=", index: 1}
