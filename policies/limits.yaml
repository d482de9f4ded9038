format: 1

default:
  job:                  # what one job may ask for
    images: ["*"]       # * stands for anything, as in registry.example.com/*
    defaultImage: ""    # for jobs that name no image
    trainers: 64
    pservers: 16
    cpu: 32             # for one pod
    memory: 256Gi
    gpus: 8
    resources: {}       # others that a pod may ask for, such as {amd.com/gpu: 8, ephemeral-storage: 100Gi}
    runSeconds: 0       # 0 means no limit
    graceSeconds: 600   # the longest that a job may take to stop after SIGTERM
    maxPriority: normal # low, normal or high
    nodeSelectors: []   # such as gpu-model=*
    tolerations: []     # taint keys, such as spot; a device's own taint needs no entry
    mounts: []          # users and teams whose whole homes a job may read, such as team-vision
    rules: []           # the admin's own checks, as JSON Schemas; see docs/job-rules.md
  quota:                # what a namespace may hold at once
    cpu: 64
    memory: 512Gi
    gpus: 8
    resources: {}       # caps on those others, such as {amd.com/gpu: 16}
    pods: 200
    jobs: 1000          # finished jobs count until they are deleted
    secrets: 100
    storage: 1Ti        # files in the home
  share:                # a namespace's part of a busy cluster; see docs/queue.md
    weight: 1
    guaranteed: {}      # always to be had, such as {gpus: 8}

# Values that replace the default in one namespace:
#
# namespaces:
#   team-vision:
#     quota:
#       gpus: 32
