# Generated from schemas/trainingjob.json by `make crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingjobs.paddlepaddle.org
spec:
  group: paddlepaddle.org
  scope: Namespaced
  names:
    kind: TrainingJob
    plural: trainingjobs
    singular: trainingjob
    shortNames:
    - tj
    categories:
    - all
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Trainers
      type: integer
      jsonPath: .status.trainers
    - name: Min
      type: integer
      jsonPath: .spec.trainer.min-instance
    - name: Max
      type: integer
      jsonPath: .spec.trainer.max-instance
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
    - name: Image
      type: string
      jsonPath: .spec.image
      priority: 1
    selectableFields:
    - jsonPath: .spec.sweep.name
    schema:
      openAPIV3Schema:
        description: 'A deep-learning training job: trainers, and parameter servers if it needs them.'
        type: object
        required:
        - apiVersion
        - kind
        - metadata
        - spec
        properties:
          apiVersion:
            description: Always paddlepaddle.org/v1.
            type: string
            enum:
            - paddlepaddle.org/v1
          kind:
            description: Always TrainingJob.
            type: string
            enum:
            - TrainingJob
          metadata:
            type: object
          spec:
            description: What to run.
            type: object
            required:
            - trainer
            properties:
              image:
                description: 'The container image of every pod. It needs /bin/sh. The admin may replace the default with job.defaultImage. Default: paddlepaddle/paddlecloud-job.'
                type: string
                maxLength: 512
                pattern: ^[A-Za-z0-9][-A-Za-z0-9._/:@]*$
              imagePullSecrets:
                description: Registry credentials in this namespace to pull the image with.
                type: array
                maxItems: 16
                items:
                  description: One credential.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The name of the credential.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              framework:
                description: 'The framework whose environment variables the pods get, so that the processes can find each other. With lightning, Lightning starts a process for each GPU. With tensorflow-ps, trainer 0 is the chief of a ParameterServerStrategy, and the job ends when it does. Default: paddle.'
                type: string
                enum:
                - paddle
                - pytorch
                - lightning
                - tensorflow
                - tensorflow-ps
              port:
                description: 'The first port that each pod listens on. Default: 7164.'
                type: integer
                minimum: 1024
                maximum: 65535
              ports_num:
                description: 'How many ports a parameter server uses for dense updates. Default: 1.'
                type: integer
                minimum: 1
                maximum: 1000
              ports_num_for_sparse:
                description: 'How many further ports a parameter server uses for sparse updates. Default: 1.'
                type: integer
                minimum: 0
                maximum: 1000
              passes:
                description: 'How many passes to make over the data. Your program reads it from PADDLE_INIT_NUM_PASSES. Default: 1.'
                type: integer
                minimum: 1
                maximum: 2147483647
              fault_tolerant:
                description: 'Whether the job starts again after its code fails. Default: true when trainer.max-instance is above min-instance or backoffLimit is set, else false. A job also starts again after the cluster has taken a pod away, unless this is written as false.'
                type: boolean
              resizePolicy:
                description: 'Live: trainers above rank 0 leave, join and are replaced while the others keep running, as asynchronous training allows. Restart: any change restarts the whole job, as synchronous training needs. Elastic: for a pytorch job that runs torchrun; the other pods stay, and their processes start again from the checkpoint at the new size. Default: Live for a paddle job with parameter servers, else Restart.'
                type: string
                enum:
                - Live
                - Restart
                - Elastic
              trainer:
                description: The processes that train.
                type: object
                required:
                - entrypoint
                properties:
                  entrypoint:
                    description: The shell line that each trainer runs, such as "python train.py".
                    type: string
                    maxLength: 32768
                    minLength: 1
                    pattern: ^[^\x00]*$
                  workspace:
                    description: 'The working folder, which is also put on PYTHONPATH. Default: your home under /pfs.'
                    type: string
                    maxLength: 4096
                    pattern: ^/[^\x00:]*$
                  passes:
                    description: The same as spec.passes.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  min-instance:
                    description: 'The fewest trainers that the job runs with. Default: 1.'
                    type: integer
                    minimum: 1
                    maximum: 10000
                  max-instance:
                    description: 'The most trainers that the job may run with. Default: min-instance.'
                    type: integer
                    minimum: 1
                    maximum: 10000
                  resources:
                    description: CPU, memory, GPUs and other resources for each trainer.
                    type: object
                    properties:
                      requests:
                        description: 'The resources that are reserved for each pod, and that count against the quota: cpu, memory, nvidia.com/gpu, and any that the admin lists in job.resources. Default: the limit, or else 1 CPU and 1Gi.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
                      limits:
                        description: 'The most that each pod may use. Default: the request.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
              pserver:
                description: The parameter servers. Leave this out for a collective or single-trainer job.
                type: object
                properties:
                  entrypoint:
                    description: 'The shell line that each parameter server runs. Default: the trainer''s.'
                    type: string
                    maxLength: 32768
                    minLength: 1
                    pattern: ^[^\x00]*$
                  min-instance:
                    description: 'How many parameter servers to run. Default: 1.'
                    type: integer
                    minimum: 0
                    maximum: 10000
                  max-instance:
                    description: 'Parameter servers do not scale: if given, this should equal min-instance.'
                    type: integer
                    minimum: 0
                    maximum: 10000
                  resources:
                    description: CPU, memory, GPUs and other resources for each parameter server.
                    type: object
                    properties:
                      requests:
                        description: 'The resources that are reserved for each pod, and that count against the quota: cpu, memory, nvidia.com/gpu, and any that the admin lists in job.resources. Default: the limit, or else 1 CPU and 1Gi.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
                      limits:
                        description: 'The most that each pod may use. Default: the request.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
              master:
                description: 'Accepted for old manifests and ignored: no master pod is needed.'
                type: object
                properties:
                  etcd-endpoint:
                    description: Ignored.
                    type: string
                    maxLength: 1024
                  resources:
                    description: Ignored.
                    type: object
                    properties:
                      requests:
                        description: 'The resources that are reserved for each pod, and that count against the quota: cpu, memory, nvidia.com/gpu, and any that the admin lists in job.resources. Default: the limit, or else 1 CPU and 1Gi.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
                      limits:
                        description: 'The most that each pod may use. Default: the request.'
                        type: object
                        maxProperties: 40
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          description: Cores for cpu, such as 2 or "500m". Bytes for memory, ephemeral-storage and hugepages-SIZE, such as "4Gi". A whole number for a device, such as nvidia.com/gpu or amd.com/gpu.
              env:
                description: Environment variables for every pod.
                type: array
                maxItems: 200
                items:
                  description: One variable.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The variable's name.
                      type: string
                      maxLength: 253
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    value:
                      description: The variable's value, taken literally.
                      type: string
                      maxLength: 32768
                      pattern: ^[^\x00]*$
                    valueFrom:
                      description: Takes the value from a job secret.
                      type: object
                      required:
                      - secretKeyRef
                      properties:
                        secretKeyRef:
                          description: A value in one of this namespace's job secrets. No other Secret can be named.
                          type: object
                          required:
                          - name
                          - key
                          properties:
                            name:
                              description: The job secret's name.
                              type: string
                              maxLength: 200
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            key:
                              description: The key in that job secret.
                              type: string
                              maxLength: 253
                              pattern: ^[-A-Za-z0-9_][-._A-Za-z0-9]*$
              nodeSelector:
                description: Labels that a node must have to run this job's pods. The admin lists the ones that you may use.
                type: object
                maxProperties: 32
                additionalProperties:
                  description: The label's value.
                  type: string
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
              tolerations:
                description: Taints that this job's pods tolerate. The admin lists the ones that you may use.
                type: array
                maxItems: 32
                items:
                  description: One toleration.
                  type: object
                  required:
                  - key
                  properties:
                    key:
                      description: The taint's key.
                      type: string
                      maxLength: 317
                      minLength: 1
                    operator:
                      description: 'Equal matches one value of the taint, and Exists matches any. Default: Equal.'
                      type: string
                      enum:
                      - Equal
                      - Exists
                    value:
                      description: The taint's value, for the operator Equal.
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                    effect:
                      description: 'The taint''s effect. Default: any.'
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
              priority:
                description: 'Orders the jobs of this namespace, up to the admin''s job.maxPriority. It takes nothing from another namespace. Default: normal.'
                type: string
                enum:
                - low
                - normal
                - high
              preemptible:
                description: 'Whether the job resumes from its own checkpoint, so that it may be stopped for another job and queued again. Such a job may borrow other namespaces'' idle guarantees. Default: true if priority is low, else false.'
                type: boolean
              terminationGracePeriodSeconds:
                description: 'How long a pod has to save a checkpoint after SIGTERM, before it is killed. The admin''s job.graceSeconds limits it, and lowers the default if it is less. Default: 30.'
                type: integer
                minimum: 1
                maximum: 86400
              stallSeconds:
                description: 'An attempt that prints nothing and logs no metric for this long counts as crashed. Default: no limit.'
                type: integer
                minimum: 1
                maximum: 2147483647
              requirements:
                description: A pip requirements file in the workspace. Its packages are installed on top of the image before the entrypoint runs.
                type: string
                maxLength: 1024
                pattern: ^[^\x00-\x1f]+$
              mounts:
                description: Other namespaces whose homes the pods may read, at their usual paths. The admin's job.mounts lists those that you may name.
                type: array
                maxItems: 16
                items:
                  description: A namespace.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
              after:
                description: Jobs or sweeps in this namespace that must succeed first. Until then the job holds no resources. If one of them fails, so does this job.
                type: array
                maxItems: 100
                items:
                  description: The name of a job or of a sweep.
                  type: string
                  maxLength: 50
                  pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
              sweep:
                description: 'Makes this job one trial of a sweep: a group of jobs that differ in their parameters.'
                type: object
                required:
                - name
                properties:
                  name:
                    description: The sweep's name, which all of its trials share.
                    type: string
                    maxLength: 50
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                  maxParallel:
                    description: 'The most trials of the sweep that run at once. Default: no limit.'
                    type: integer
                    minimum: 1
                    maximum: 10000
                  parameters:
                    description: This trial's values. {NAME} in the entrypoint stands for one, and each is an environment variable too.
                    type: object
                    maxProperties: 64
                    additionalProperties:
                      description: The parameter's value, as text.
                      type: string
                      maxLength: 4096
              suspend:
                description: 'True removes the job''s pods and keeps the job. False starts it again. Default: false.'
                type: boolean
              kill:
                description: 'True ends the job permanently and keeps it as history. It cannot be undone. Default: false.'
                type: boolean
              backoffLimit:
                description: 'How many times the job starts again after its code fails. Default: 3 for a fault-tolerant job, else 0.'
                type: integer
                minimum: 0
                maximum: 1000
              startDeadlineSeconds:
                description: 'The job fails if its code has not started this many seconds after its pods were created, for example because the image cannot be pulled. Waiting for quota or nodes does not count. Default: 1800.'
                type: integer
                minimum: 1
                maximum: 31622400
              activeDeadlineSeconds:
                description: 'The job fails once it has run for this many seconds in total. Time spent waiting or suspended does not count. Default: the admin''s limit, if any.'
                type: integer
                minimum: 1
                maximum: 31622400
              ttlSecondsAfterFinished:
                description: 'The job is deleted this many seconds after it ends. Its archived logs stay. Default: never.'
                type: integer
                minimum: 0
                maximum: 316224000
          status:
            description: The job's current state. Only the controller writes this.
            type: object
            properties:
              phase:
                description: The job's phase.
                type: string
                enum:
                - Pending
                - Running
                - Restarting
                - Suspended
                - Succeeded
                - Failed
                - Killed
              message:
                description: Why the job is in this phase, in a sentence.
                type: string
              trainers:
                description: How many trainers are running.
                type: integer
              reason:
                description: Why the job is in this phase, as one word for programs to read.
                type: string
              attempt:
                description: How many times the job has been given a set of pods.
                type: integer
              retries:
                description: How many of the retries that backoffLimit allows the job has used.
                type: integer
              preemptions:
                description: How many times the job has been stopped for another job. That uses no retry.
                type: integer
              lastPreemption:
                description: The last time that the job was stopped for another job.
                type: object
                properties:
                  attempt:
                    description: The attempt that was stopped.
                    type: integer
                  time:
                    description: When its pods were told to stop.
                    type: string
                    format: date-time
                  message:
                    description: Why, in a sentence.
                    type: string
              startTime:
                description: When the job's code first started.
                type: string
                format: date-time
              completionTime:
                description: When the job ended.
                type: string
                format: date-time
              image:
                description: The default image that the job gets, if its spec names none.
                type: string
              logs:
                description: The folder in which the pods' logs are archived.
                type: string
              lastFailure:
                description: The first pod to fail, in the last attempt that failed.
                type: object
                properties:
                  pod:
                    description: The pod's name.
                    type: string
                  exitCode:
                    description: The pod's exit code.
                    type: integer
                  reason:
                    description: The reason that the container runtime gave, such as Error or OOMKilled.
                    type: string
                  lastLines:
                    description: The end of the pod's log.
                    type: string
              conditions:
                description: There is a condition for each phase that the job has been in, except Pending. The condition Finished is true once the job has ended in any way.
                type: array
                items:
                  description: A condition.
                  type: object
                  properties:
                    type:
                      description: Running, Restarting, Suspended, Succeeded, Failed, Killed or Finished.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: The reason for the condition, in one word.
                      type: string
                    message:
                      description: The reason for the condition, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      type: string
                      format: date-time
              sizes:
                description: Each change in how many trainers were running, oldest first. Beyond 100 changes, the sizes that lasted the shortest time are dropped.
                type: array
                items:
                  description: A change.
                  type: object
                  required:
                  - time
                  - trainers
                  properties:
                    time:
                      description: When the size changed.
                      type: string
                      format: date-time
                    trainers:
                      description: How many trainers ran from then on.
                      type: integer
                      minimum: 0
              observedGeneration:
                description: The generation of the spec that this status describes.
                type: integer
              runSeconds:
                description: How long the job ran in the attempts that have ended.
                type: integer
              runLimitSeconds:
                description: The admin's limit on run time when the job was admitted.
                type: integer
              minTrainers:
                description: The last min-instance that the admin's limit allowed. Tightening the limit does not lower it.
                type: integer
                minimum: 0
                maximum: 10000
              nextTrainers:
                description: The most trainers that the next attempt starts with, unless the job's minimum is higher.
                type: integer
                minimum: 0
                maximum: 10000
              elastic:
                description: True if the job has run with max-instance above min-instance. It then stays fault-tolerant by default.
                type: boolean
              afterSucceeded:
                description: The names in spec.after that have succeeded.
                type: array
                items:
                  description: The name of a job or of a sweep.
                  type: string
              waitingSince:
                description: When the job last joined the queue, if that was after its creation.
                type: string
                format: date-time
              admitTime:
                description: When the job last left the queue. A restart does not change it.
                type: string
                format: date-time
              preemptible:
                description: True if the job has been preemptible since admitTime. It then stays so, whatever its spec says.
                type: boolean
              notBefore:
                description: The job will not start again before this time.
                type: string
                format: date-time
              current:
                description: The controller's record of the current attempt. A job holds resources only while this is set.
                type: object
                properties:
                  trainers:
                    description: How many trainers the attempt has.
                    type: integer
                    minimum: 0
                    maximum: 10000
                  pservers:
                    description: How many parameter servers the attempt has.
                    type: integer
                    minimum: 0
                    maximum: 10000
                  admitTime:
                    description: When the attempt was admitted.
                    type: string
                    format: date-time
                  startTime:
                    description: When the attempt's trainers were told to start.
                    type: string
                    format: date-time
                  succeeded:
                    description: The ranks of the trainers that have succeeded.
                    type: array
                    items:
                      description: A rank.
                      type: integer
                  vacant:
                    description: 'The gaps in the attempt''s ranks: those below the highest rank that have no trainer.'
                    type: array
                    maxItems: 10000
                    items:
                      description: A rank.
                      type: integer
                      minimum: 1
                      maximum: 10000
                  joining:
                    description: Ranks that are waiting for a replacement pod while the other trainers keep running.
                    type: array
                    maxItems: 10000
                    items:
                      description: One rank.
                      type: object
                      properties:
                        rank:
                          description: The rank.
                          type: integer
                          minimum: 0
                          maximum: 10000
                        notBefore:
                          description: The replacement pod is not created before this time.
                          type: string
                          format: date-time
                        replaces:
                          description: The UID of the pod that had the rank.
                          type: string
                  heldUntil:
                    description: The job gets no more extra trainers before this time.
                    type: string
                    format: date-time
                  failTime:
                    description: When a failed pod was first seen.
                    type: string
                    format: date-time
                  ending:
                    description: The phase that the job enters once its pods have stopped.
                    type: object
                    properties:
                      phase:
                        description: The phase.
                        type: string
                        enum:
                        - Pending
                        - Restarting
                        - Suspended
                        - Succeeded
                        - Failed
                        - Killed
                      reason:
                        description: The reason.
                        type: string
                      message:
                        description: The message.
                        type: string
                      trainers:
                        description: How many trainers the scheduler reserves resources for, when the job restarts to change its size.
                        type: integer
                        minimum: 0
                        maximum: 10000
                      pauseSeconds:
                        description: How long the job waits before its next attempt.
                        type: integer
