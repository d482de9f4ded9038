# Signing in, accounts, the policy, and stored credentials. Times are seconds since the epoch.
paths:
  /paddle/v1/login:
    post:
      summary: Trade a password for a token that lasts 30 days.
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [username, password]
              properties: {username: {type: string}, password: {type: string, format: password}}
      responses:
        "201": &issued
          description: The token, which is shown only this once.
          content:
            application/json:
              schema:
                type: object
                required: [name, token, id, expires]
                properties:
                  name: {type: string}
                  token: {type: string}
                  id: {type: string}
                  expires: {type: integer}
                  warnings: {type: array, items: {type: string}, description: Only for a new user.}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/logout:
    post:
      summary: Revoke the caller's token, which must have come from signing in.
      responses:
        "200": &revoked
          description: The revoked token's id.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me:
    get:
      summary: Describe the caller.
      responses:
        "200":
          description: The account, its token, and this datacenter's name.
          content:
            application/json:
              schema:
                type: object
                required: [name, datacenter, hasPassword, token, roles]
                properties:
                  name: {type: string}
                  datacenter: {type: string}
                  hasPassword: {type: boolean}
                  token:
                    type: object
                    required: [id, expires, login]
                    properties:
                      id: {type: string}
                      expires: {type: integer}
                      login: {type: boolean, description: Whether it came from signing in.}
                  roles: &roles
                    type: array
                    items:
                      type: object
                      required: [role, namespace]
                      properties: {role: {type: string}, namespace: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me/tokens:
    post:
      summary: Make a token for a kubeconfig. The caller's token must have come from signing in.
      responses:
        "201": *issued
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/me/password:
    put:
      summary: Change the caller's password, and revoke the other tokens that a password gave.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [new]
              properties:
                old: {type: string, format: password, description: Needed if the account has a password.}
                new: {type: string, format: password, minLength: 8, maxLength: 1024}
      responses:
        "200":
          description: How many tokens were revoked.
          content:
            application/json:
              schema:
                type: object
                required: [name, ended]
                properties: {name: {type: string}, ended: {type: integer}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users:
    get:
      summary: List users.
      responses:
        "200":
          description: Every user, by name.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items: &user
                      type: object
                      required: [name, state, namespace, created, roles, tokens, password]
                      properties:
                        name: {type: string}
                        state: &state {enum: [active, disabled, removing]}
                        namespace: &report {type: string, description: '"ready", or what stands in the way.'}
                        created: {type: integer}
                        roles: *roles
                        tokens: {type: integer, description: How many have not expired.}
                        password: {type: boolean, description: Whether one is set.}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Add a user, wait for their namespace, and make their first token.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string}
                password: &optionalPassword {type: string, format: password, description: Empty means not given.}
                seconds: &lifetime {type: integer, minimum: 1, maximum: 31622400, default: 7776000}
      responses:
        "201": *issued
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}:
    parameters:
      - &name {name: name, in: path, required: true, schema: {type: string}}
    patch:
      summary: Disable or enable a user, or set their password.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {state: {enum: [active, disabled]}, password: *optionalPassword}
      responses:
        "200": {description: The changed user., content: {application/json: {schema: *user}}}
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Start to remove a user, with their namespace and policy lines.
      responses:
        "202": {description: The user is being removed., content: {application/json: {schema: *user}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}/tokens:
    parameters: [*name]
    get:
      summary: List a user's tokens.
      responses:
        "200":
          description: The tokens, without their text.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [id, created, expires, note]
                      properties:
                        id: {type: string}
                        created: {type: integer}
                        expires: {type: integer}
                        note: &note {type: string, maxLength: 200}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Make a token for a user.
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {seconds: *lifetime, note: *note}}
      responses:
        "201": *issued
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/users/{name}/tokens/{id}:
    parameters:
      - *name
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      summary: Revoke a user's token.
      responses:
        "200": *revoked
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/teams:
    get:
      summary: List teams.
      responses:
        "200":
          description: Every team, by name.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items: &team
                      type: object
                      required: [name, state, namespace, created, members]
                      properties:
                        name: {type: string}
                        state: *state
                        namespace: *report
                        created: {type: integer}
                        members:
                          type: array
                          items:
                            type: object
                            required: [name, role]
                            properties: {name: {type: string}, role: {type: string}}
        default: {$ref: '#/components/responses/Status'}
    post:
      summary: Add a team, and wait for its namespace.
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [name], properties: {name: {type: string}}}
      responses:
        "201":
          description: The team is ready.
          content:
            application/json:
              schema:
                type: object
                required: [name, warnings]
                properties: {name: {type: string}, warnings: &texts {type: array, items: {type: string}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/teams/{name}:
    parameters: [*name]
    delete:
      summary: Start to remove a team, with its namespace and policy lines.
      responses:
        "202": {description: The team is being removed., content: {application/json: {schema: *team}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy:
    get:
      summary: Read the policy and the limits.
      parameters:
        - {name: revision, in: query, schema: {type: integer}, description: The default is the one in force.}
      responses:
        "200":
          description: One revision.
          content:
            application/json:
              schema:
                allOf:
                  - &revision
                    type: object
                    required: [revision, author, time, note]
                    properties:
                      revision: {type: integer}
                      author: {type: string}
                      time: {type: integer}
                      note: {type: string}
                  - type: object
                    required: [files, digests, fault]
                    properties:
                      files: &byFile
                        type: object
                        additionalProperties: false
                        properties: {policy.csv: {type: string}, limits.yaml: {type: string}}
                      digests: *byFile
                      fault: {type: string, description: Why the stored policy is not in force; else empty.}
        default: {$ref: '#/components/responses/Status'}
    put:
      summary: Replace the policy, the limits or both.
      parameters:
        - {name: dryRun, in: query, schema: {type: string}, description: With any value nothing is stored.}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [files]
              properties:
                files: *byFile
                bases: {type: object, description: For each file the digest of the text that it started from.}
                force: {type: boolean, description: Overwrite someone else's later change.}
                note: *note
      responses:
        "200": &written
          description: The files before and after.
          content:
            application/json:
              schema:
                type: object
                required: [revision, before, files, digests, warnings]
                properties:
                  revision: {type: integer}
                  before: *byFile
                  files: *byFile
                  digests: *byFile
                  warnings:
                    type: array
                    items:
                      type: object
                      required: [message]
                      properties:
                        message: {type: string}
                        file: {type: string}
                        line: {type: integer}
                        column: {type: integer}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/revisions:
    get:
      summary: List the kept revisions.
      responses:
        "200":
          description: The oldest comes first.
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: *revision}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/rollback:
    post:
      summary: Store an earlier revision's files as a new revision.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {revision: {type: integer, description: The default is the one before the latest.}}
      responses:
        "200": *written
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/policy/check:
    get:
      summary: Ask whether a user may do something.
      parameters:
        - {name: user, in: query, required: true, schema: {type: string}}
        - {name: verb, in: query, required: true, schema: {type: string}}
        - {name: resource, in: query, required: true, schema: {type: string}}
        - {name: namespace, in: query, schema: {type: string}, description: The default is the user's own.}
      responses:
        "200":
          description: The answer, and the rule that gave it.
          content:
            application/json:
              schema:
                type: object
                required: [user, verb, resource, namespace, allowed, rule, reason]
                properties:
                  user: {type: string}
                  verb: {type: string}
                  resource: {type: string}
                  namespace: {type: string}
                  allowed: {type: boolean}
                  rule: {type: string}
                  reason: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/registries:
    parameters:
      - &namespace {name: namespace, in: path, required: true, schema: {type: string}}
    get:
      summary: List registry credentials.
      responses:
        "200":
          description: No username or password is given.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, server, updated, by]
                      properties:
                        name: {type: string}
                        server: {type: string}
                        updated: {type: integer}
                        by: {type: string}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/registries/{name}:
    parameters: [*namespace, *name]
    put:
      summary: Store or replace registry credentials.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [server, username, password]
              properties:
                server: {type: string}
                username: {type: string}
                password: {type: string, format: password}
      responses:
        "200": &stored
          description: Stored. The code is 201 if the name is new.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [name, replaced]
                properties:
                  name: {type: string}
                  replaced: {type: boolean}
                  dropped: {type: array, items: {type: string}, description: The keys that a job secret lost.}
        "201": *stored
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Delete registry credentials.
      responses:
        "200": &deleted
          description: Deleted.
          content:
            application/json:
              schema: {type: object, required: [name], properties: {name: {type: string}}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/job-secrets:
    parameters: [*namespace]
    get:
      summary: List job secrets.
      responses:
        "200":
          description: No value is given.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, keys, updated, by]
                      properties: {name: {type: string}, keys: *texts, updated: {type: integer}, by: {type: string}}
        default: {$ref: '#/components/responses/Status'}
  /paddle/v1/namespaces/{namespace}/job-secrets/{name}:
    parameters: [*namespace, *name]
    put:
      summary: Store a job secret, or replace all of its values.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [values]
              properties:
                values: {type: object, minProperties: 1, maxProperties: 200, additionalProperties: {type: string}}
      responses:
        "200": *stored
        "201": *stored
        default: {$ref: '#/components/responses/Status'}
    delete:
      summary: Delete a job secret.
      responses:
        "200": *deleted
        default: {$ref: '#/components/responses/Status'}
