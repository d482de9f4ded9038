openapi: 3.1.0
info: {title: Submitting jobs, version: v1}
paths:
  /paddle/v1/jobs:
    post:
      operationId: submitJobs
      summary: Create the TrainingJobs in a file
      description: >-
        All are checked before any is created. Each cause of a refusal has the `line` and `column` of its fault.
        Needs `create` on trainingjobs in each job's namespace.
      parameters:
        - name: namespace
          in: query
          description: For the jobs that name none. The default is the caller's own.
          schema: {type: string}
        - name: dryRun
          in: query
          description: Check the jobs, and create none.
          schema: {type: string, enum: [All]}
      requestBody:
        required: true
        description: "TrainingJobs, as several documents or as the items of a `kind: List`."
        content:
          application/yaml:
            schema: {type: string}
          application/json:
            schema: {type: object}
      responses:
        '201':
          description: The jobs as stored, in the order of the file.
          content:
            application/json:
              schema:
                type: object
                required: [items, warnings]
                properties:
                  items:
                    type: array
                    items: {type: object, required: [apiVersion, kind, metadata, spec]}
                  warnings:
                    type: array
                    items:
                      type: object
                      required: [reason, message]
                      properties:
                        reason: {type: string}
                        message: {type: string}
                        field: {type: string}
                        line: {type: integer}
                        column: {type: integer}
        default: {$ref: '#/components/responses/Status'}
