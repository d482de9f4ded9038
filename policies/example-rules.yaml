# Examples of job.rules. Copy those that you want into your limits.yaml; docs/job-rules.md explains them.
format: 1

default:
  job:
    rules:
      - message: give the label cost-center
        action: deny
        schema:
          properties:
            metadata:
              required: [labels]
              properties:
                labels: {required: [cost-center]}

      # An image with no tag means :latest too. A digest is as good as a tag.
      - message: name an image with a fixed tag, and not latest
        action: deny
        schema:
          properties:
            spec:
              properties:
                image:
                  pattern: ":[^/]+$"
                  not: {pattern: ":latest$"}

      - message: a job with GPUs needs activeDeadlineSeconds, of at most 7 days (604800)
        action: deny
        schema:
          $defs:
            gpus:
              required: [resources]
              properties:
                resources:
                  required: [limits]
                  properties:
                    limits:
                      required: [nvidia.com/gpu]
                      properties:
                        nvidia.com/gpu: {type: number, minimum: 1}
          properties:
            spec:
              if:
                anyOf:
                  - {required: [trainer], properties: {trainer: {$ref: "#/$defs/gpus"}}}
                  - {required: [pserver], properties: {pserver: {$ref: "#/$defs/gpus"}}}
              then:
                required: [activeDeadlineSeconds]
                properties:
                  activeDeadlineSeconds: {maximum: 604800}

      - message: set ttlSecondsAfterFinished, since finished jobs count against your quota
        action: warn
        schema:
          properties:
            spec: {required: [ttlSecondsAfterFinished]}
