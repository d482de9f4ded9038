openapi: 3.1.0
info: {title: Usage, version: v1}
paths:
  /paddle/v1/usage:
    get:
      operationId: getUsage
      summary: CPU-hours and GPU-hours by namespace and period
      description: Running pods are counted up to now. Days are in UTC. Needs `get` on usage in `_cluster`.
      parameters:
        - name: from
          in: query
          description: The first day. The default is the first of the last day's month.
          schema: {type: string, format: date}
        - name: to
          in: query
          description: The last day. The default is today.
          schema: {type: string, format: date}
        - name: by
          in: query
          schema: {type: string, enum: [day, month, year, total], default: total}
        - name: namespace
          in: query
          description: Only this one. It need not exist any more.
          schema: {type: string}
      responses:
        '200':
          description: A row for each period and namespace that held anything, in that order.
          content:
            application/json:
              schema:
                type: object
                required: [from, to, items, warnings]
                properties:
                  from: {type: string, format: date}
                  to: {type: string, format: date}
                  items:
                    type: array
                    items:
                      type: object
                      required: [period, namespace, cpuHours, gpuHours]
                      properties:
                        period: {type: string, examples: ['2026-01-31', '2026-01', '2026', 2026-01-01/2026-01-31]}
                        namespace: {type: string}
                        cpuHours: {type: number}
                        gpuHours: {type: number}
                  warnings:
                    description: Each way in which the figures may be short.
                    type: array
                    items: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/usage/now:
    get:
      operationId: getHoldings
      summary: What each job's pods hold now
      description: Needs `get` on usage in `_cluster`.
      responses:
        '200':
          description: A row for each job that has a pod on a node.
          content:
            application/json:
              schema:
                type: object
                required: [items, warnings]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [namespace, job, pods, millicores, memory, gpus]
                      properties:
                        namespace: {type: string}
                        job: {type: string}
                        pods: {type: integer}
                        millicores: {type: integer}
                        memory: {type: integer, description: In bytes.}
                        gpus: {type: integer}
                  warnings:
                    type: array
                    items: {type: string}
        default: {$ref: '#/components/responses/Status'}
